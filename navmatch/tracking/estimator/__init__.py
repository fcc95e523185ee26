"""One Kalman filter over the aircraft's state and over all that is slowly wrong."""
