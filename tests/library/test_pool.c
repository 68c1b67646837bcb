/* Which slabs a pool gives up. */
#include <check.h>

#include "daemon/engine/memory/internal.h"

enum { SLAB = 64 << 20 };

static struct block *take_new(struct pool *pool, uint64_t size)
{
    struct slab slab = pool_design(pool, size);
    pool_add(pool, &slab);
    return pool_take(pool, size);
}

START_TEST(the_slab_that_has_been_free_longest_goes_first)
{
    struct pool pool = {.slab_size = SLAB, .granularity = 2 << 20};
    struct block *stale = take_new(&pool, SLAB), *recent = take_new(&pool, 2 * SLAB);
    struct slab removed;
    pool_give(&pool, stale);
    pool_give(&pool, recent);

    ck_assert(pool_remove(&pool, &removed));
    ck_assert_uint_eq(removed.size, SLAB);
    ck_assert(pool_remove(&pool, &removed));
    ck_assert_uint_eq(removed.size, 2 * SLAB);
    ck_assert(!pool_remove(&pool, &removed));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("pool");
    TCase *tests = tcase_create("slabs");
    tcase_add_test(tests, the_slab_that_has_been_free_longest_goes_first);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
