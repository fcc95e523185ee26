"""The paper's matcher: SIFT keypoints, voting and RANSAC."""
