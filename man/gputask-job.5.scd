gputask-job(5)

# NAME

gputask-job - a file of GPU tasks

# DESCRIPTION

A job file, in YAML or JSON, lists buffers and the tasks that read and write
them. *gputask run* overlaps independent tasks, and gives the same result as
running them in order. Paths are relative to the file. Only *tasks* is required.

```
params: {n: 1000}
buffers:
  x: {type: f64, shape: [$n]}
  total: {type: f64}
tasks:
  - {map: "x[i] = 1.0 / (i + 1);", write: [x]}
  - {map: "total += x[i];", read: [x], reduce: {total: sum}}
outputs: {x: x.npy}
print: [total]
```

# KEYS

*version*, *name*
	1, which later releases go on reading, and the job's name.

*params*
	Defaults, which *--set* overrides. *$n* stands for a whole value.

*modules*
	For each name a _.cu_, _.ptx_, _.cubin_ or _.fatbin_ file, or a *source*.

*buffers*
	For each name a *type* with a *shape* or *values*, a _.npy_ file to read
	*from*, another buffer to be *like*, or *token: true* for no data. New
	buffers are zero. *shared:* _name_ makes one outlive the job. The types are
	*i8* to *i64*, *u8* to *u64*, *f16*, *f32*, *f64* and *bool*.

*tasks*
	The tasks, in order.

*outputs*
	For each buffer a _.npy_ or _.png_ file, written if the job succeeds.

*print*
	The buffers to print at the end.

# TASKS

Maps and kernels list their buffers under *read*, *write*, *rw*, or *accumulate*
for atomic updates in any order.

*map*
	CUDA C, run for each index *i*, *j*, *k* of the buffers that it writes, or
	of *over*. *gputask_index[*_d_*]* is the index along dimension _d_, of up
	to 8. *reduce* combines all indices into a scalar or an array with
	*sum*, *product*, *min*, *max*, *and*, *or* or *xor*.

*kernel*
	_module_._name_, with *threads* or *grid*, *block*, and *args* such as
	*{i32: $n}* and *{read: x}*.

*call*
	*copy*, *swap*, *fill*, *save*, *gemm*, *syrk*, *trsm* or *potrf*.

*repeat*, *while*
	Run their own *tasks* a number of times, or while a scalar is not zero.

# SEE ALSO

*gputask*(1). _/usr/share/doc/gputask/docs/jobs.md_ is the full reference.
