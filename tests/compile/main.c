/* test-compile device|host|nvrtc: the tests for either device, for the host alone, and for NVRTC
 * without a GPU. */
#include <unistd.h>

#include "tests/compile/rig.h"

enum { SKIPPED = 77 };

int main(int argc, char **argv)
{
    const char *group = argc > 1 ? argv[1] : "device";

    if (strcmp(group, "--compile") == 0)
        return program_compiler_main(argc - 2, argv + 2);
    if (rig_on_gpu() && access("/dev/nvidiactl", F_OK) != 0)
        return SKIPPED;

    Suite *suite = suite_create(group);
    if (strcmp(group, "nvrtc") == 0) {
        add_module_tests(suite, rig_setup_stand_in);
        add_signature_tests(suite, rig_setup_stand_in);
        add_child_tests(suite, rig_setup_stand_in);
        add_nvrtc_tests(suite);
        add_nvrtc_map_tests(suite);
        add_nvrtc_reduction_tests(suite);
        add_walk_tests(suite);
        add_loop_tests(suite);
        add_binary_tests(suite);
    } else if (strcmp(group, "host") == 0) {
        add_module_tests(suite, rig_setup);
        add_signature_tests(suite, rig_setup);
        add_child_tests(suite, rig_setup);
        add_limit_tests(suite);
        add_tile_tests(suite);
        add_reduction_tests(suite);
    } else {
        add_source_tests(suite);
        add_map_tests(suite);
    }

    SRunner *runner = srunner_create(suite);
    /* check itself reports only at the end, which a run that is cut short never reaches. */
    if (rig_on_gpu())
        srunner_set_tap(runner, "-");
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
