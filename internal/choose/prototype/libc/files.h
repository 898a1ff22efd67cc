/* Files, folders and descriptors. */

struct flock { [[as(lock_types)]] short l_type; [[as(whence)]] short l_whence; off_t l_start, l_len; [[hidden]] pid_t l_pid; };

#define OPEN_MODE [[next(mode_t mode), if(flags & (O_CREAT | O_TMPFILE & ~O_DIRECTORY))]] ...
WITH_64([[sets_errno]] int, open, (const char *path, [[as(open_flags)]] int flags, OPEN_MODE));
WITH_64([[sets_errno]] int, openat, (DIRECTORY dirfd, const char *path, [[as(open_flags)]] int flags, OPEN_MODE));
[[sets_errno]] int __open_2(const char *path, [[as(open_flags)]] int flags), __open64_2(const char *path, [[as(open_flags)]] int flags);
[[sets_errno]] int __openat_2(DIRECTORY dirfd, const char *path, [[as(open_flags)]] int flags);
[[sets_errno]] int __openat64_2(DIRECTORY dirfd, const char *path, [[as(open_flags)]] int flags);
WITH_64([[sets_errno]] int, creat, (const char *path, mode_t mode));
[[sets_errno]] int close(int fd), close_range(unsigned first, unsigned last, int flags);
[[sets_errno]] int dup(int fd), dup2(int fd, int newfd), dup3(int fd, int newfd, [[as(status_flags)]] int flags);
[[sets_errno]] int pipe([[out]] int fds[2]), pipe2([[out]] int fds[2], [[as(status_flags)]] int flags);
WITH_64([[sets_errno]] int, fcntl, (int fd, [[as(fcntl_commands)]] int cmd,
	[[next(int flags), as(open_flags), if(cmd == F_SETFL)]]
	[[next(int fdflags), as(descriptor_flags), if(cmd == F_SETFD)]]
	[[next(struct flock *lock), in, if(cmd == F_GETLK || cmd == F_SETLK || cmd == F_SETLKW || cmd == F_OFD_GETLK || cmd == F_OFD_SETLK || cmd == F_OFD_SETLKW)]]
	[[next(int arg), if(cmd == F_DUPFD || cmd == F_DUPFD_CLOEXEC || cmd == F_SETOWN || cmd == F_SETSIG || cmd == F_SETLEASE || cmd == F_NOTIFY || cmd == F_SETPIPE_SZ || cmd == F_ADD_SEALS)]]
	...));
[[sets_errno]] int ioctl(int fd, [[as(ioctl_requests)]] unsigned long request, ...);
[[sets_errno]] int flock(int fd, [[as(flock_operations)]] int operation);
WITH_64([[sets_errno]] int, lockf, (int fd, [[as(lockf_commands)]] int cmd, off_t len));

WITH_CHECKED([[sets_errno]] ssize_t, read, int fd, [[out(ret)]] void *buf, size_t count);
WITH_CHECKED([[sets_errno]] ssize_t, pread, int fd, [[out(ret)]] void *buf, size_t count, off_t offset);
WITH_CHECKED([[sets_errno]] ssize_t, pread64, int fd, [[out(ret)]] void *buf, size_t count, off_t offset);
[[sets_errno]] ssize_t write(int fd, [[in(count)]] const void *buf, size_t count);
WITH_64([[sets_errno]] ssize_t, pwrite, (int fd, [[in(count)]] const void *buf, size_t count, off_t offset));
[[sets_errno]] ssize_t readv(int fd, const struct iovec *iov, int count), writev(int fd, const struct iovec *iov, int count);
WITH_64([[sets_errno]] ssize_t, preadv, (int fd, const struct iovec *iov, int count, off_t offset));
WITH_64([[sets_errno]] ssize_t, pwritev, (int fd, const struct iovec *iov, int count, off_t offset));
[[sets_errno]] ssize_t preadv2(int fd, const struct iovec *iov, int count, off_t offset, [[hex]] int flags);
[[sets_errno]] ssize_t preadv64v2(int fd, const struct iovec *iov, int count, off_t offset, [[hex]] int flags);
[[sets_errno]] ssize_t pwritev2(int fd, const struct iovec *iov, int count, off_t offset, [[hex]] int flags);
[[sets_errno]] ssize_t pwritev64v2(int fd, const struct iovec *iov, int count, off_t offset, [[hex]] int flags);
WITH_64([[sets_errno]] off_t, lseek, (int fd, off_t offset, [[as(whence)]] int whence));
WITH_64([[sets_errno]] ssize_t, sendfile, (int out_fd, int in_fd, [[in]] off_t *offset, size_t count));
[[sets_errno]] ssize_t copy_file_range(int in_fd, [[in]] off_t *in_offset, int out_fd, [[in]] off_t *out_offset, size_t count, unsigned flags);
[[sets_errno]] ssize_t splice(int in_fd, [[in]] off_t *in_offset, int out_fd, [[in]] off_t *out_offset, size_t count, [[hex]] unsigned flags);
[[sets_errno]] int fsync(int fd), fdatasync(int fd), syncfs(int fd);
void sync(void);
WITH_64([[sets_errno]] int, truncate, (const char *path, off_t length));
WITH_64([[sets_errno]] int, ftruncate, (int fd, off_t length));
WITH_64([[sets_errno]] int, fallocate, (int fd, [[hex]] int mode, off_t offset, off_t len));
WITH_64([[returns_errno]] int, posix_fallocate, (int fd, off_t offset, off_t len));
WITH_64([[returns_errno]] int, posix_fadvise, (int fd, off_t offset, off_t len, [[as(file_advice)]] int advice));

/* The functions whose variant for large files takes another struct. Before version 2.33, glibc had only __xstat and its like. */
#define STATS(x) \
	[[sets_errno]] int stat##x(const char *path, [[out]] struct stat##x *buf), lstat##x(const char *path, [[out]] struct stat##x *buf); \
	[[sets_errno]] int fstat##x(int fd, [[out]] struct stat##x *buf); \
	[[sets_errno]] int fstatat##x(DIRECTORY dirfd, const char *path, [[out]] struct stat##x *buf, [[as(at_flags)]] int flags); \
	[[sets_errno]] int __xstat##x(int version, const char *path, [[out]] struct stat##x *buf); \
	[[sets_errno]] int __lxstat##x(int version, const char *path, [[out]] struct stat##x *buf); \
	[[sets_errno]] int __fxstat##x(int version, int fd, [[out]] struct stat##x *buf); \
	[[sets_errno]] int __fxstatat##x(int version, DIRECTORY dirfd, const char *path, [[out]] struct stat##x *buf, [[as(at_flags)]] int flags); \
	[[sets_errno]] int statfs##x(const char *path, struct statfs##x *buf), fstatfs##x(int fd, struct statfs##x *buf); \
	[[sets_errno]] int statvfs##x(const char *path, struct statvfs##x *buf), fstatvfs##x(int fd, struct statvfs##x *buf); \
	[[out]] struct dirent##x *readdir##x(DIR *dir); \
	[[sets_errno]] int scandir##x(const char *path, struct dirent##x ***list, int (*filter)(const struct dirent##x *), \
		int (*compare)(const struct dirent##x **, const struct dirent##x **))
STATS();
STATS(64);
[[sets_errno]] int statx(DIRECTORY dirfd, const char *path, [[as(at_flags)]] int flags, [[as(statx_mask)]] unsigned mask, struct statx *buf);
[[sets_errno]] int access(const char *path, [[as(access_mode)]] int mode), eaccess(const char *path, [[as(access_mode)]] int mode);
[[sets_errno]] int euidaccess(const char *path, [[as(access_mode)]] int mode);
[[sets_errno]] int faccessat(DIRECTORY dirfd, const char *path, [[as(access_mode)]] int mode, [[as(access_flags)]] int flags);
[[sets_errno]] int chmod(const char *path, mode_t mode), fchmod(int fd, mode_t mode);
[[sets_errno]] int fchmodat(DIRECTORY dirfd, const char *path, mode_t mode, [[as(at_flags)]] int flags);
[[sets_errno]] int chown(const char *path, uid_t uid, gid_t gid), lchown(const char *path, uid_t uid, gid_t gid), fchown(int fd, uid_t uid, gid_t gid);
[[sets_errno]] int fchownat(DIRECTORY dirfd, const char *path, uid_t uid, gid_t gid, [[as(at_flags)]] int flags);
mode_t umask(mode_t mask);
[[sets_errno]] int utime(const char *path, const struct utimbuf *times), utimes(const char *path, [[in]] const struct timeval times[2]);
[[sets_errno]] int futimens(int fd, [[in]] const struct timespec times[2]);
[[sets_errno]] int utimensat(DIRECTORY dirfd, const char *path, [[in]] const struct timespec times[2], [[as(at_flags)]] int flags);
long pathconf(const char *path, int name), fpathconf(int fd, int name);

[[sets_errno]] int link(const char *from, const char *to), symlink(const char *target, const char *path), rename(const char *from, const char *to);
[[sets_errno]] int linkat(DIRECTORY from_dirfd, const char *from, DIRECTORY to_dirfd, const char *to, [[as(at_flags)]] int flags);
[[sets_errno]] int symlinkat(const char *target, DIRECTORY dirfd, const char *path);
[[sets_errno]] int renameat(DIRECTORY from_dirfd, const char *from, DIRECTORY to_dirfd, const char *to);
[[sets_errno]] int renameat2(DIRECTORY from_dirfd, const char *from, DIRECTORY to_dirfd, const char *to, [[as(rename_flags)]] unsigned flags);
[[sets_errno]] int unlink(const char *path), remove(const char *path), unlinkat(DIRECTORY dirfd, const char *path, [[as(unlink_flags)]] int flags);
WITH_CHECKED([[sets_errno]] ssize_t, readlink, const char *path, [[out(ret)]] char *buf, size_t size);
WITH_CHECKED([[sets_errno]] ssize_t, readlinkat, DIRECTORY dirfd, const char *path, [[out(ret)]] char *buf, size_t size);
[[sets_errno]] char *realpath(const char *path, [[address]] char *resolved), *__realpath_chk(const char *path, [[address]] char *resolved, size_t room);
[[sets_errno]] char *canonicalize_file_name(const char *path);
char *dirname(char *path), *basename(const char *path), *__xpg_basename(char *path);
[[sets_errno]] int mkfifo(const char *path, mode_t mode), mkfifoat(DIRECTORY dirfd, const char *path, mode_t mode);
[[sets_errno]] int mknod(const char *path, [[as(file_mode)]] mode_t mode, dev_t dev);
[[sets_errno]] int mknodat(DIRECTORY dirfd, const char *path, [[as(file_mode)]] mode_t mode, dev_t dev);
WITH_64([[sets_errno]] int, mkstemp, ([[in, out]] char *template));
WITH_64([[sets_errno]] int, mkostemp, ([[in, out]] char *template, [[as(status_flags)]] int flags));
[[sets_errno]] char *mkdtemp(char *template);
char *mktemp(char *template);

[[sets_errno]] int mkdir(const char *path, mode_t mode), mkdirat(DIRECTORY dirfd, const char *path, mode_t mode), rmdir(const char *path);
[[sets_errno]] int chdir(const char *path), fchdir(int fd), chroot(const char *path);
[[sets_errno]] char *getcwd([[address]] char *buf, size_t size), *__getcwd_chk([[address]] char *buf, size_t size, size_t room), *get_current_dir_name(void);
[[sets_errno]] DIR *opendir(const char *path), *fdopendir(int fd);
[[sets_errno]] int closedir(DIR *dir), dirfd(DIR *dir);
void rewinddir(DIR *dir);
int fnmatch(const char *pattern, const char *string, [[as(fnmatch_flags)]] int flags);
int glob(const char *pattern, [[hex]] int flags, int (*on_error)(const char *, int), glob_t *result);
void globfree(glob_t *result);

#define XATTRS(x, file) \
	[[sets_errno]] ssize_t x##getxattr(file, const char *name, [[out(ret), max(size)]] void *value, size_t size); \
	[[sets_errno]] ssize_t x##listxattr(file, [[out(ret), max(size)]] char *list, size_t size); \
	[[sets_errno]] int x##setxattr(file, const char *name, [[in(size)]] const void *value, size_t size, [[as(xattr_flags)]] int flags); \
	[[sets_errno]] int x##removexattr(file, const char *name)
XATTRS(, const char *path);
XATTRS(l, const char *path);
XATTRS(f, int fd);

[[sets_errno]] int poll(struct pollfd *fds, nfds_t count, int timeout), __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
[[sets_errno]] int ppoll(struct pollfd *fds, nfds_t count, [[in]] const struct timespec *timeout, const sigset_t *mask);
[[sets_errno]] int select(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, [[in]] struct timeval *timeout);
[[sets_errno]] int pselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, [[in]] const struct timespec *timeout, const sigset_t *mask);
long __fdelt_chk(long fd);
[[sets_errno]] int epoll_create(int size), epoll_create1([[as(epoll_flags)]] int flags);
[[sets_errno]] int epoll_ctl(int epfd, [[as(epoll_operations)]] int op, int fd, struct epoll_event *event);
[[sets_errno]] int epoll_wait(int epfd, struct epoll_event *events, int count, int timeout);
[[sets_errno]] int epoll_pwait(int epfd, struct epoll_event *events, int count, int timeout, const sigset_t *mask);
[[sets_errno]] int eventfd(unsigned value, [[as(eventfd_flags)]] int flags), eventfd_read(int fd, [[out]] eventfd_t *value), eventfd_write(int fd, eventfd_t value);
[[sets_errno]] int inotify_init(void), inotify_init1([[hex]] int flags), inotify_add_watch(int fd, const char *path, [[hex]] uint32_t mask), inotify_rm_watch(int fd, int watch);

[[sets_errno(ret == 0)]] int isatty(int fd);
[[sets_errno]] char *ttyname(int fd), *ptsname(int fd);
[[returns_errno]] int ttyname_r(int fd, [[out]] char *buf, size_t size);
char *ctermid([[address]] char *buf);
[[sets_errno]] int tcgetattr(int fd, struct termios *attrs), tcsetattr(int fd, [[as(terminal_actions)]] int when, const struct termios *attrs);
[[sets_errno]] int tcflush(int fd, [[as(terminal_queues)]] int queue), tcflow(int fd, int action), tcdrain(int fd), tcsetpgrp(int fd, pid_t group), login_tty(int fd);
[[sets_errno]] pid_t tcgetpgrp(int fd);
[[sets_errno]] int openpty([[out]] int *master, [[out]] int *slave, [[out]] char *name, const struct termios *attrs, const struct winsize *size);
[[sets_errno]] pid_t forkpty([[out, if(ret > 0)]] int *master, [[out]] char *name, const struct termios *attrs, const struct winsize *size);
