/* What compilers call. No C header declares these. */

int __libc_start_main(int (*main)(int, char **, char **), int argc, [[list]] char **argv, void (*init)(void), void (*fini)(void), void (*rtld_fini)(void), void *stack_end);
int __cxa_atexit(void (*function)(void *), void *arg, void *dso), __cxa_thread_atexit_impl(void (*function)(void *), void *arg, void *dso);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso);
void __cxa_finalize(void *dso), __stack_chk_fail(void), *__tls_get_addr(void *index);

int __cxa_guard_acquire(int64_t *guard);
void __cxa_guard_release(int64_t *guard), __cxa_guard_abort(int64_t *guard);
void *__cxa_allocate_exception(size_t size), __cxa_free_exception(void *exception), *__cxa_begin_catch(void *exception), __cxa_end_catch(void);
void __cxa_throw(void *exception, void *type, void (*destructor)(void *)), __cxa_rethrow(void), _Unwind_Resume(void *exception);

/* operator new and operator delete, also for arrays and with a size. */
void *_Znwm(size_t size), *_Znam(size_t size);
void _ZdlPv(void *ptr), _ZdaPv(void *ptr), _ZdlPvm(void *ptr, size_t size), _ZdaPvm(void *ptr, size_t size);
