/* The types of glibc on x86-64. Every file of prototypes can use them. */

typedef _Bool bool;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t, wchar_t, pid_t, key_t, sig_atomic_t, mqd_t, nl_item, pthread_once_t;
typedef long int64_t, intptr_t, intmax_t, ptrdiff_t, ssize_t, off_t, off64_t, loff_t, time_t, clock_t, suseconds_t, blksize_t, blkcnt_t;
typedef unsigned char uint8_t, u_int8_t, u_char;
typedef unsigned short uint16_t, u_int16_t, u_short, char16_t, in_port_t, sa_family_t;
typedef unsigned uint32_t, u_int32_t, u_int, char32_t, wint_t, uid_t, gid_t, id_t, useconds_t, socklen_t, speed_t, pthread_key_t;
typedef unsigned long uint64_t, u_int64_t, u_long, uintptr_t, uintmax_t, size_t, ino_t, nlink_t, nfds_t, eventfd_t;
typedef [[hex]] unsigned long dev_t, rlim_t, pthread_t, wctype_t;
typedef [[hex]] unsigned in_addr_t;
typedef [[octal]] unsigned mode_t;
typedef [[as(clocks)]] int clockid_t;
typedef __builtin_va_list va_list;
typedef void *iconv_t, *timer_t;
typedef void (*sighandler_t)(int);
typedef struct __locale_struct *locale_t;
typedef struct __jmp_buf_tag jmp_buf[1], sigjmp_buf[1];
typedef struct _IO_FILE FILE;
typedef struct __dirstream DIR;

typedef struct { int quot, rem; } div_t;
typedef struct { long quot, rem; } ldiv_t;
typedef struct { long long quot, rem; } lldiv_t;
typedef struct { long quot, rem; } imaxdiv_t;

struct timespec { time_t tv_sec; long tv_nsec; };
struct timeval { time_t tv_sec; suseconds_t tv_usec; };
struct itimerspec { struct timespec it_interval, it_value; };
struct itimerval { struct timeval it_interval, it_value; };
struct tm { int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year; [[hidden]] int tm_wday, tm_yday; int tm_isdst; [[hidden]] long tm_gmtoff; [[hidden]] const char *tm_zone; };
struct in_addr { in_addr_t s_addr; };

struct stat {
	[[hidden]] dev_t st_dev;
	ino_t st_ino;
	[[hidden]] nlink_t st_nlink;
	[[as(file_mode)]] mode_t st_mode;
	[[hidden]] uid_t st_uid, st_gid;
	[[hidden]] dev_t st_rdev;
	off_t st_size;
	[[hidden]] long st_blksize, st_blocks;
	[[hidden]] struct timespec st_atim, st_mtim, st_ctim;
	[[hidden]] long __glibc_reserved[3];
};
struct stat64 {
	[[hidden]] dev_t st_dev;
	ino_t st_ino;
	[[hidden]] nlink_t st_nlink;
	[[as(file_mode)]] mode_t st_mode;
	[[hidden]] uid_t st_uid, st_gid;
	[[hidden]] dev_t st_rdev;
	off_t st_size;
	[[hidden]] long st_blksize, st_blocks;
	[[hidden]] struct timespec st_atim, st_mtim, st_ctim;
	[[hidden]] long __glibc_reserved[3];
};
struct dirent { [[hidden]] ino_t d_ino; [[hidden]] off_t d_off; [[hidden]] unsigned short d_reclen; [[as(entry_types)]] unsigned char d_type; char d_name[256]; };
struct dirent64 { [[hidden]] ino_t d_ino; [[hidden]] off_t d_off; [[hidden]] unsigned short d_reclen; [[as(entry_types)]] unsigned char d_type; char d_name[256]; };
struct rlimit { rlim_t rlim_cur, rlim_max; };
struct rlimit64 { rlim_t rlim_cur, rlim_max; };
struct passwd { char *pw_name; [[hidden]] char *pw_passwd; uid_t pw_uid; gid_t pw_gid; [[hidden]] char *pw_gecos, *pw_dir, *pw_shell; };
struct group { char *gr_name; [[hidden]] char *gr_passwd; gid_t gr_gid; [[hidden]] char **gr_mem; };
