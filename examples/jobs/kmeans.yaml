# Finds the centres of three clouds of points, with reductions into arrays.
name: kmeans
params: {n: 3000, steps: 10}
buffers:
  points: {type: f64, shape: [$n, 2]}
  centres: {type: f64, shape: [3, 2], values: [[0, 1], [5, 5], [9, 0]]}
  nearest: {type: i32, shape: [$n]}
  sums: {like: centres}
  counts: {type: i32, shape: [3]}
tasks:
  - name: clouds
    map: "points[i][j] = (j ? i % 3 % 2 * 8 : i % 3 * 4) + sin(i * (j + 1.0));"
    write: [points]

  - repeat: $steps
    tasks:
      - name: assign
        map: |
          double least = INFINITY;
          for (int c = 0; c < centres.shape[0]; c++) {
              double distance = hypot(points[i][0] - centres[c][0], points[i][1] - centres[c][1]);
              if (distance < least)
                  least = distance, nearest[i] = c;
          }
          counts[nearest[i]] += 1;
        read: [points, centres]
        write: [nearest]
        reduce: {counts: sum}
      - name: add up
        map: "sums[nearest[i]][j] += points[i][j];"
        over: points
        read: [points, nearest]
        reduce: {sums: sum}
      - name: move
        map: "if (counts[i] > 0) centres[i][j] = sums[i][j] / counts[i];"
        read: [sums, counts]
        write: [centres]
print: [centres, counts]
