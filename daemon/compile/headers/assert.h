/* Each device has assert() from the start, before the source can define NDEBUG. */
#ifdef NDEBUG
#undef assert
#define assert(condition) ((void)0)
#endif
