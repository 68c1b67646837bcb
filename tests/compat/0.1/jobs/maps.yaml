# Maps and loops.
params: {step: 2, counted: true}
buffers:
  m: {type: i32, shape: [2, 3]}
  count: {type: u32}
  go: {type: i8, values: 1}
  sum: {type: i32}
  product: {like: sum}
  low: {like: sum}
  high: {like: sum}
  all: {like: sum}
  any: {like: sum}
  odd: {like: sum}
tasks:
  - {name: start, map: "m[i][j] = i * m.shape[1] + j;", write: m}
  - repeat: 2
    tasks:
      - {map: "atomicAdd(&count, counted ? step : 0);", over: [2, 3, 4], accumulate: [count]}
      - {call: save, from: count, to: "count-{n}.npy"}
  - while: go
    limit: 3
    on_limit: continue
    tasks:
      - {map: "m[i][j] += 1;", rw: [m]}
  - map: |
      int v = m[i][j];
      if (v == 4)
          return;
      sum += v, product *= v, low = min(low, v), high = max(high, v);
      all &= v + 16, any |= v, odd ^= v;
    read: [m]
    reduce: {sum: sum, product: product, low: min, high: max, all: and, any: or, odd: xor}
print: [m, count, sum, product, low, high, all, any, odd]
