/* Processes, their environment, signals and users. */

void exit(int status), _exit(int status), _Exit(int status), quick_exit(int status), abort(void);
int atexit(void (*function)(void));
void __assert_fail(const char *assertion, const char *file, unsigned line, const char *function);
int *__errno_location(void), *__h_errno_location(void);
int setjmp(jmp_buf env), _setjmp(jmp_buf env), __sigsetjmp(sigjmp_buf env, int save_mask);
void longjmp(jmp_buf env, int value), _longjmp(jmp_buf env, int value), siglongjmp(sigjmp_buf env, int value), __longjmp_chk(jmp_buf env, int value);
[[sets_errno]] long syscall(long number, ...);
[[sets_errno]] int prctl(int option, ...);

[[sets_errno]] pid_t fork(void), vfork(void);
[[sets_errno]] int execv(const char *path, [[list]] char *const argv[]), execvp(const char *file, [[list]] char *const argv[]);
[[sets_errno]] int execve(const char *path, [[list]] char *const argv[], char *const envp[]), execvpe(const char *file, [[list]] char *const argv[], char *const envp[]);
[[sets_errno]] int fexecve(int fd, [[list]] char *const argv[], char *const envp[]);
[[sets_errno]] int execl(const char *path, const char *arg0, ...), execlp(const char *file, const char *arg0, ...), execle(const char *path, const char *arg0, ...);
[[sets_errno]] int daemon(int nochdir, int noclose), unshare([[hex]] int flags);
int system(const char *command);
#define STATUS [[out, hex, if(ret > 0)]] int *status
[[sets_errno]] pid_t wait(STATUS), waitpid(pid_t pid, STATUS, [[as(wait_options)]] int options);
[[sets_errno]] pid_t wait3(STATUS, [[as(wait_options)]] int options, struct rusage *usage), wait4(pid_t pid, STATUS, [[as(wait_options)]] int options, struct rusage *usage);
[[sets_errno]] int waitid(unsigned idtype, id_t id, siginfo_t *info, [[as(wait_options)]] int options);

#define ACTIONS posix_spawn_file_actions_t *actions
#define SPAWN ([[out]] pid_t *pid, const char *path, const ACTIONS, const posix_spawnattr_t *attr, [[list]] char *const argv[], char *const envp[])
[[returns_errno]] int posix_spawn SPAWN, posix_spawnp SPAWN, posix_spawn_file_actions_init(ACTIONS), posix_spawn_file_actions_destroy(ACTIONS);
[[returns_errno]] int posix_spawn_file_actions_addclose(ACTIONS, int fd), posix_spawn_file_actions_adddup2(ACTIONS, int fd, int newfd);
[[returns_errno]] int posix_spawn_file_actions_addopen(ACTIONS, int fd, const char *path, [[as(open_flags)]] int flags, mode_t mode);
[[returns_errno]] int posix_spawnattr_init(posix_spawnattr_t *attr), posix_spawnattr_destroy(posix_spawnattr_t *attr);
[[returns_errno]] int posix_spawnattr_setflags(posix_spawnattr_t *attr, [[hex]] short flags), posix_spawnattr_setpgroup(posix_spawnattr_t *attr, pid_t group);
[[returns_errno]] int posix_spawnattr_setsigdefault(posix_spawnattr_t *attr, const sigset_t *set), posix_spawnattr_setsigmask(posix_spawnattr_t *attr, const sigset_t *set);
[[returns_errno]] int posix_spawnattr_setschedparam(posix_spawnattr_t *attr, const struct sched_param *param);
[[returns_errno]] int posix_spawnattr_setschedpolicy(posix_spawnattr_t *attr, [[as(policies)]] int policy);

pid_t getpid(void), getppid(void), gettid(void), getpgrp(void);
[[sets_errno]] pid_t getpgid(pid_t pid), getsid(pid_t pid), setsid(void);
[[sets_errno]] int setpgid(pid_t pid, pid_t group), setpgrp(void);
int nice(int increment), getpriority([[as(priority_of)]] unsigned which, id_t who); /* -1 is also a priority */
[[sets_errno]] int setpriority([[as(priority_of)]] unsigned which, id_t who, int priority);
[[sets_errno]] int sched_yield(void), sched_getcpu(void), sched_get_priority_min([[as(policies)]] int policy), sched_get_priority_max([[as(policies)]] int policy);
[[sets_errno]] int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set), sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *set);
[[sets_errno]] int sched_getparam(pid_t pid, struct sched_param *param), sched_setparam(pid_t pid, const struct sched_param *param);
[[sets_errno, as(policies)]] int sched_getscheduler(pid_t pid);
[[sets_errno]] int sched_setscheduler(pid_t pid, [[as(policies)]] int policy, const struct sched_param *param), sched_rr_get_interval(pid_t pid, [[out]] struct timespec *interval);
cpu_set_t *__sched_cpualloc(size_t count);
int __sched_cpucount(size_t size, const cpu_set_t *set);
void __sched_cpufree(cpu_set_t *set);

#define RESOURCE [[as(resources)]] unsigned resource
[[sets_errno]] int getrlimit(RESOURCE, [[out]] struct rlimit *limit), setrlimit(RESOURCE, [[in]] const struct rlimit *limit);
[[sets_errno]] int getrlimit64(RESOURCE, [[out]] struct rlimit64 *limit), setrlimit64(RESOURCE, [[in]] const struct rlimit64 *limit);
[[sets_errno]] int getrusage([[as(usage_of)]] int who, struct rusage *usage), uname(struct utsname *name), sysinfo(struct sysinfo *info);
long sysconf([[as(limits)]] int name), __sysconf([[as(limits)]] int name);
[[fails(ret == 0)]] size_t confstr(int name, [[out, max(size)]] char *buf, size_t size);
[[hex]] unsigned long getauxval(unsigned long type);
int getdtablesize(void), get_nprocs(void), getloadavg(double loads[], int count);
WITH_CHECKED([[sets_errno]] int, gethostname, [[out, max(size)]] char *name, size_t size);
[[sets_errno]] int sethostname([[in(size)]] const char *name, size_t size);

char *getenv(const char *name), *secure_getenv(const char *name);
[[sets_errno]] int setenv(const char *name, const char *value, int overwrite), unsetenv(const char *name), putenv(char *setting);
int clearenv(void);
#define OPTIONS int argc, [[list]] char *const argv[], const char *options
[[char]] int getopt(OPTIONS), getopt_long(OPTIONS, const struct option *long_options, int *index), getopt_long_only(OPTIONS, const struct option *long_options, int *index);

[[sets_errno(ret == -1)]] sighandler_t signal(SIGNAL sig, sighandler_t handler), __sysv_signal(SIGNAL sig, sighandler_t handler);
[[sets_errno]] int sigaction(SIGNAL sig, const struct sigaction *action, struct sigaction *old), sigaltstack(const stack_t *stack, stack_t *old);
[[sets_errno]] int kill(pid_t pid, SIGNAL sig), killpg(pid_t group, SIGNAL sig), raise(SIGNAL sig), pause(void);
[[sets_errno]] int sigemptyset(sigset_t *set), sigfillset(sigset_t *set), sigaddset(sigset_t *set, SIGNAL sig), sigdelset(sigset_t *set, SIGNAL sig);
[[sets_errno]] int sigismember(const sigset_t *set, SIGNAL sig), sigpending(sigset_t *set), sigsuspend(const sigset_t *mask);
[[sets_errno]] int sigprocmask([[as(mask_changes)]] int how, const sigset_t *set, sigset_t *old), signalfd(int fd, const sigset_t *mask, [[hex]] int flags);
[[returns_errno]] int sigwait(const sigset_t *set, [[out]] SIGNAL *sig);
[[sets_errno]] SIGNAL sigwaitinfo(const sigset_t *set, siginfo_t *info), sigtimedwait(const sigset_t *set, siginfo_t *info, [[in]] const struct timespec *timeout);
int __libc_current_sigrtmin(void), __libc_current_sigrtmax(void);

uid_t getuid(void), geteuid(void);
gid_t getgid(void), getegid(void);
[[sets_errno]] int setuid(uid_t uid), seteuid(uid_t uid), setreuid(uid_t real, uid_t effective), setresuid(uid_t real, uid_t effective, uid_t saved);
[[sets_errno]] int setgid(gid_t gid), setegid(gid_t gid), setregid(gid_t real, gid_t effective), setresgid(gid_t real, gid_t effective, gid_t saved);
[[sets_errno]] int getresuid([[out]] uid_t *real, [[out]] uid_t *effective, [[out]] uid_t *saved), getresgid([[out]] gid_t *real, [[out]] gid_t *effective, [[out]] gid_t *saved);
[[sets_errno]] int getgroups(int size, gid_t groups[]), setgroups(size_t size, const gid_t *groups), initgroups(const char *user, gid_t gid);
int getgrouplist(const char *user, gid_t gid, gid_t *groups, [[in, out]] int *count);
char *getlogin(void);
[[out]] struct passwd *getpwuid(uid_t uid), *getpwnam(const char *name), *getpwent(void);
[[out]] struct group *getgrgid(gid_t gid), *getgrnam(const char *name), *getgrent(void);
struct spwd *getspnam(const char *name), *getspent(void);
void setpwent(void), endpwent(void), setgrent(void), endgrent(void), setspent(void), endspent(void);
[[returns_errno]] int getpwuid_r(uid_t uid, ENTRY(passwd)), getpwnam_r(const char *name, ENTRY(passwd));
[[returns_errno]] int getgrgid_r(gid_t gid, ENTRY(group)), getgrnam_r(const char *name, ENTRY(group));
