/* Threads and semaphores. */

#define DEADLINE [[in]] const struct timespec *deadline

[[returns_errno]] int pthread_create([[out]] pthread_t *thread, const pthread_attr_t *attr, void *(*start)(void *), void *arg),
	pthread_join(pthread_t thread, [[out]] void **result), pthread_detach(pthread_t thread), pthread_cancel(pthread_t thread),
	pthread_kill(pthread_t thread, SIGNAL sig), pthread_sigmask([[as(mask_changes)]] int how, const sigset_t *set, sigset_t *old),
	pthread_setname_np(pthread_t thread, const char *name), pthread_getname_np(pthread_t thread, [[out]] char *name, size_t size),
	pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *set), pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *set),
	pthread_getcpuclockid(pthread_t thread, [[out]] clockid_t *clock), pthread_getattr_np(pthread_t thread, pthread_attr_t *attr),
	pthread_setcancelstate(int state, [[out]] int *old), pthread_setcanceltype(int type, [[out]] int *old),
	pthread_once(pthread_once_t *once, void (*init)(void)), pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)),
	pthread_key_create([[out]] pthread_key_t *key, void (*destructor)(void *)), pthread_key_delete(pthread_key_t key),
	pthread_setspecific(pthread_key_t key, const void *value);
void *pthread_getspecific(pthread_key_t key), pthread_exit(void *result);
pthread_t pthread_self(void);
int pthread_equal(pthread_t a, pthread_t b);

[[returns_errno]] int pthread_attr_init(pthread_attr_t *attr), pthread_attr_destroy(pthread_attr_t *attr),
	pthread_attr_setstacksize(pthread_attr_t *attr, size_t size), pthread_attr_getstacksize(const pthread_attr_t *attr, [[out]] size_t *size),
	pthread_attr_getstack(const pthread_attr_t *attr, [[out]] void **addr, [[out]] size_t *size),
	pthread_attr_setguardsize(pthread_attr_t *attr, size_t size), pthread_attr_getguardsize(const pthread_attr_t *attr, [[out]] size_t *size),
	pthread_attr_setdetachstate(pthread_attr_t *attr, int state), pthread_attr_setscope(pthread_attr_t *attr, int scope);

[[returns_errno]] int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attr), pthread_mutex_destroy(pthread_mutex_t *mutex),
	pthread_mutex_lock(pthread_mutex_t *mutex), pthread_mutex_trylock(pthread_mutex_t *mutex), pthread_mutex_unlock(pthread_mutex_t *mutex),
	pthread_mutex_timedlock(pthread_mutex_t *mutex, DEADLINE),
	pthread_mutexattr_init(pthread_mutexattr_t *attr), pthread_mutexattr_destroy(pthread_mutexattr_t *attr),
	pthread_mutexattr_settype(pthread_mutexattr_t *attr, [[as(mutex_types)]] int type);

[[returns_errno]] int pthread_cond_init(pthread_cond_t *cond, const pthread_condattr_t *attr), pthread_cond_destroy(pthread_cond_t *cond),
	pthread_cond_signal(pthread_cond_t *cond), pthread_cond_broadcast(pthread_cond_t *cond), pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex),
	pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, DEADLINE),
	pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock, DEADLINE),
	pthread_condattr_init(pthread_condattr_t *attr), pthread_condattr_destroy(pthread_condattr_t *attr), pthread_condattr_setclock(pthread_condattr_t *attr, clockid_t clock);

[[returns_errno]] int pthread_rwlock_init(pthread_rwlock_t *lock, const pthread_rwlockattr_t *attr), pthread_rwlock_destroy(pthread_rwlock_t *lock),
	pthread_rwlock_rdlock(pthread_rwlock_t *lock), pthread_rwlock_tryrdlock(pthread_rwlock_t *lock),
	pthread_rwlock_wrlock(pthread_rwlock_t *lock), pthread_rwlock_trywrlock(pthread_rwlock_t *lock), pthread_rwlock_unlock(pthread_rwlock_t *lock),
	pthread_spin_init(pthread_spinlock_t *lock, int shared), pthread_spin_lock(pthread_spinlock_t *lock), pthread_spin_unlock(pthread_spinlock_t *lock),
	pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attr, unsigned count), pthread_barrier_destroy(pthread_barrier_t *barrier);
int pthread_barrier_wait(pthread_barrier_t *barrier);

[[sets_errno]] int sem_init(sem_t *sem, int shared, unsigned value), sem_destroy(sem_t *sem), sem_post(sem_t *sem), sem_wait(sem_t *sem), sem_trywait(sem_t *sem),
	sem_timedwait(sem_t *sem, DEADLINE), sem_clockwait(sem_t *sem, clockid_t clock, DEADLINE), sem_getvalue(sem_t *sem, [[out]] int *value),
	sem_close(sem_t *sem), sem_unlink(const char *name);
[[sets_errno]] sem_t *sem_open(const char *name, [[as(open_flags)]] int flags, [[next(mode_t mode), if(flags & O_CREAT)]] ...);
