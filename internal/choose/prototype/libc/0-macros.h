/* Macros that declare a function along with the other names under which programs import it. */

#define WITH_64(result, name, params) result name params, name##64 params
#define WITH_UNLOCKED(result, name, params) result name params, name##_unlocked params
#define WITH_C23(result, name, params) result name params, __isoc23_##name params
#define WITH_C99(result, name, params) result name params, __isoc99_##name params, __isoc23_##name params

/* The variant for _FORTIFY_SOURCE, where its only difference is a last parameter with the size of the buffer. */
#define WITH_CHECKED(result, name, ...) result name(__VA_ARGS__), __##name##_chk(__VA_ARGS__, size_t room)
#define WITH_CHECKED_POINTER(target, name, ...) target *name(__VA_ARGS__), *__##name##_chk(__VA_ARGS__, size_t room)

#define DIRECTORY [[as(directories)]] int
#define SIGNAL [[as(signals)]] int
#define BUFFER [[address]] char * /* what it holds before the call means nothing */
#define ENTRY(type) struct type *entry, BUFFER buf, size_t size, [[out]] struct type **result
