/* Modules, launches, maps, routines, loops and plans. */
#ifndef NATIVE_TASKS_H
#define NATIVE_TASKS_H

#include "client/python/native/connection.h"

method do_module_create, do_module_destroy, do_kernel_get, do_launch, do_map, do_call,
    do_repeat_begin, do_while_begin, do_loop_end, do_plan_begin, do_plan_end, do_plan_run,
    do_plan_destroy, do_label, do_priority_set, do_refuse;

#endif
