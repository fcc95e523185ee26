import pytest

from navmatch.jobs.runner import Journal, run_all


def test_a_resumed_run_loses_nothing_and_repeats_nothing(tmp_path):
    calls, tasks = [], [(str(number), number) for number in range(5)]

    def square(number):
        calls.append(number)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return {"square": number**2}

    with pytest.raises(KeyboardInterrupt):
        list(run_all(square, tasks, journal=Journal(tmp_path / "journal")))
    with (tmp_path / "journal").open("a") as file:
        file.write('\n["3", {"squ')  # as a power cut leaves it
    results = list(run_all(square, tasks, journal=Journal(tmp_path / "journal")))
    assert [result["square"] for result in results] == [0, 1, 4, 9, 16]
    assert calls == [0, 1, 2, 3, 3, 4]
    assert len(Journal(tmp_path / "journal").done) == 5
