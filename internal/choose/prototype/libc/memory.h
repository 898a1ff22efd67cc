/* Memory, sorting and loading. */

[[sets_errno]] void *malloc(size_t size), *calloc(size_t count, size_t size), *aligned_alloc(size_t alignment, size_t size);
[[sets_errno]] void *memalign(size_t alignment, size_t size), *valloc(size_t size);
void *realloc(void *ptr, size_t size), *reallocarray(void *ptr, size_t count, size_t size); /* NULL is no failure if the size is 0 */
[[returns_errno]] int posix_memalign([[out]] void **ptr, size_t alignment, size_t size);
void free(void *ptr);
size_t malloc_usable_size(void *ptr);
int malloc_trim(size_t pad), mallopt(int param, int value);

#define MAPS [[sets_errno(ret == -1)]] void *
MAPS mmap(void *addr, size_t length, [[as(protections)]] int prot, [[as(map_flags)]] int flags, int fd, off_t offset);
MAPS mmap64(void *addr, size_t length, [[as(protections)]] int prot, [[as(map_flags)]] int flags, int fd, off_t offset);
MAPS mremap(void *addr, size_t length, size_t new_length, [[as(remap_flags)]] int flags, [[next(void *new_addr), if(flags & MREMAP_FIXED)]] ...);
MAPS sbrk(intptr_t increment);
[[sets_errno]] int munmap(void *addr, size_t length), mprotect(void *addr, size_t length, [[as(protections)]] int prot), brk(void *addr);
[[sets_errno]] int msync(void *addr, size_t length, [[as(msync_flags)]] int flags), madvise(void *addr, size_t length, [[as(memory_advice)]] int advice);
[[sets_errno]] int mlock(const void *addr, size_t length), munlock(const void *addr, size_t length), mlockall([[hex]] int flags), munlockall(void);
[[sets_errno]] int memfd_create(const char *name, [[as(memfd_flags)]] unsigned flags);
[[sets_errno]] int shm_open(const char *name, [[as(open_flags)]] int flags, mode_t mode), shm_unlink(const char *name);
int getpagesize(void);

void qsort(void *base, size_t count, size_t size, int (*compare)(const void *, const void *));
void qsort_r(void *base, size_t count, size_t size, int (*compare)(const void *, const void *, void *), void *arg);
void *bsearch(const void *key, const void *base, size_t count, size_t size, int (*compare)(const void *, const void *));

void *dlopen(const char *path, [[as(dlopen_flags)]] int flags), *dlsym(void *handle, const char *name), *dlvsym(void *handle, const char *name, const char *version);
int dlclose(void *handle), dladdr(const void *addr, Dl_info *info);
char *dlerror(void);
int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data), backtrace(void **buffer, int size);
