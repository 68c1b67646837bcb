"""A map with a bad subscript fails its job, and the error gives its line."""

JOB = """\
buffers:
  m: {type: i32, values: [[1, 2], [3, 4]]}
  y: {type: i32, shape: 3}
tasks:
  - {call: fill, to: y, value: 0}
  - repeat: 2
    tasks:
      - map: |
          %s
          y[i] = m[0][i];
        read: m
        write: y
print: y
"""


def test_a_bad_subscript_fails_the_job(each_executor):
    message = each_executor.error(JOB % "", status=1)
    assert "job.yaml:8" in message
    assert "2 of 'm' is out of range in dimension 1: its type and shape are i32[2, 2]" in message


def test_an_unchecked_map_may_pass_the_end_of_a_row(gputask):
    assert gputask.values(JOB % "#pragma gputask unchecked") == {"y": [1, 2, 3]}


def test_a_map_takes_its_range_from_a_buffer_of_five_dimensions(gputask):
    job = """\
buffers:
  t: {type: i32, shape: [1, 2, 1, 2, 2]}
tasks:
  - map: |
      auto n = gputask_index[3];
      t[i][j][k][n][gputask_index[4]] = 100 * j + 10 * n + gputask_index[4];
    write: t
print: t
"""
    assert gputask.values(job) == {"t": [[[[[0, 1], [10, 11]]], [[[100, 101], [110, 111]]]]]}
