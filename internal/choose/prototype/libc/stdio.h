/* Streams, printf and messages. */

[[sets_errno]] FILE *fopen(const char *path, const char *mode), *fopen64(const char *path, const char *mode), *fdopen(int fd, const char *mode);
[[sets_errno]] FILE *freopen(const char *path, const char *mode, FILE *stream), *freopen64(const char *path, const char *mode, FILE *stream);
[[sets_errno]] FILE *tmpfile(void), *tmpfile64(void), *fmemopen(void *buf, size_t size, const char *mode), *open_memstream(char **buf, size_t *size);
FILE *popen(const char *command, const char *mode);
[[sets_errno]] int fclose(FILE *stream), pclose(FILE *stream);
WITH_UNLOCKED([[sets_errno]] int, fflush, (FILE *stream));
WITH_UNLOCKED([[sets_errno]] int, fileno, (FILE *stream));
WITH_UNLOCKED(int, feof, (FILE *stream));
WITH_UNLOCKED(int, ferror, (FILE *stream));
WITH_UNLOCKED(void, clearerr, (FILE *stream));
int setvbuf(FILE *stream, [[address]] char *buf, [[as(buffering)]] int mode, size_t size);
void setbuf(FILE *stream, [[address]] char *buf), setlinebuf(FILE *stream), rewind(FILE *stream);
void flockfile(FILE *stream), funlockfile(FILE *stream), __fpurge(FILE *stream);
int ftrylockfile(FILE *stream), __freading(FILE *stream), __fwriting(FILE *stream), __fsetlocking(FILE *stream, int type);
size_t __fpending(FILE *stream);
[[sets_errno]] int fseek(FILE *stream, long offset, [[as(whence)]] int whence);
WITH_64([[sets_errno]] int, fseeko, (FILE *stream, off_t offset, [[as(whence)]] int whence));
[[sets_errno]] long ftell(FILE *stream);
WITH_64([[sets_errno]] off_t, ftello, (FILE *stream));

/* At the end of a file these return what they do on an error, and leave errno as it was. */
WITH_UNLOCKED(size_t, fread, ([[out(ret * size)]] void *buf, size_t size, size_t count, FILE *stream));
size_t __fread_chk([[out(ret * size)]] void *buf, size_t room, size_t size, size_t count, FILE *stream);
size_t __fread_unlocked_chk([[out(ret * size)]] void *buf, size_t room, size_t size, size_t count, FILE *stream);
char *fgets([[address]] char *buf, int size, FILE *stream), *fgets_unlocked([[address]] char *buf, int size, FILE *stream);
char *__fgets_chk([[address]] char *buf, size_t room, int size, FILE *stream), *__fgets_unlocked_chk([[address]] char *buf, size_t room, int size, FILE *stream);
[[fails(ret < 0)]] ssize_t getline([[out]] char **line, size_t *size, FILE *stream);
[[fails(ret < 0)]] ssize_t getdelim([[out]] char **line, size_t *size, [[char]] int delimiter, FILE *stream);
[[fails(ret < 0)]] ssize_t __getdelim([[out]] char **line, size_t *size, [[char]] int delimiter, FILE *stream);
#define CHARACTER [[char, as(end_of_file)]] int
WITH_UNLOCKED(CHARACTER, fgetc, (FILE *stream));
WITH_UNLOCKED(CHARACTER, getc, (FILE *stream));
WITH_UNLOCKED(CHARACTER, getchar, (void));
CHARACTER ungetc(CHARACTER c, FILE *stream), __uflow(FILE *stream), _IO_getc(FILE *stream);

WITH_UNLOCKED(size_t, fwrite, ([[in(size * count)]] const void *buf, size_t size, size_t count, FILE *stream));
WITH_UNLOCKED([[sets_errno]] int, fputs, (const char *s, FILE *stream));
[[sets_errno]] int puts(const char *s);
WITH_UNLOCKED([[sets_errno]] CHARACTER, fputc, (CHARACTER c, FILE *stream));
WITH_UNLOCKED([[sets_errno]] CHARACTER, putc, (CHARACTER c, FILE *stream));
WITH_UNLOCKED([[sets_errno]] CHARACTER, putchar, (CHARACTER c));
[[sets_errno]] CHARACTER __overflow(FILE *stream, CHARACTER c), _IO_putc(CHARACTER c, FILE *stream);

#define FORMAT [[printf]] const char *format, ...
#define VFORMAT const char *format, va_list ap
#define PRINTS(v, format) \
	[[sets_errno]] int v##printf(format), __##v##printf_chk(int flag, format); \
	[[sets_errno]] int v##fprintf(FILE *stream, format), __##v##fprintf_chk(FILE *stream, int flag, format); \
	[[sets_errno]] int v##dprintf(int fd, format), __##v##dprintf_chk(int fd, int flag, format); \
	[[sets_errno]] int v##sprintf([[out]] char *buf, format), __##v##sprintf_chk([[out]] char *buf, int flag, size_t room, format); \
	[[sets_errno]] int v##snprintf([[out, max(size), if(size > 0)]] char *buf, size_t size, format); \
	[[sets_errno]] int __##v##snprintf_chk([[out, max(size), if(size > 0)]] char *buf, size_t size, int flag, size_t room, format); \
	[[sets_errno]] int v##asprintf([[out]] char **buf, format), __##v##asprintf_chk([[out]] char **buf, int flag, format); \
	void v##syslog([[as(log_priorities)]] int priority, format), __##v##syslog_chk([[as(log_priorities)]] int priority, int flag, format); \
	void v##err(int status, format), v##errx(int status, format), v##warn(format), v##warnx(format)
PRINTS(, FORMAT);
PRINTS(v, VFORMAT);
void error(int status, [[as(errors)]] int errnum, FORMAT);
void error_at_line(int status, [[as(errors)]] int errnum, const char *file, unsigned line, FORMAT);
void perror(const char *s);
void openlog(const char *ident, [[hex]] int options, int facility), closelog(void);
int setlogmask([[hex]] int mask);

WITH_C99(int, scanf, (const char *format, ...));
WITH_C99(int, fscanf, (FILE *stream, const char *format, ...));
WITH_C99(int, sscanf, (const char *s, const char *format, ...));
WITH_C99(int, vfscanf, (FILE *stream, VFORMAT));
WITH_C99(int, vsscanf, (const char *s, VFORMAT));
