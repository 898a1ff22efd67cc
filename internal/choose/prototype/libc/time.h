/* Clocks, dates and sleep. */

time_t time(time_t *copy), mktime([[in]] struct tm *tm), timegm([[in]] struct tm *tm);
clock_t clock(void), times(struct tms *buf);
double difftime(time_t end, time_t start);
[[sets_errno]] int gettimeofday([[out]] struct timeval *tv, void *tz);
[[sets_errno]] int clock_gettime(clockid_t clock, [[out]] struct timespec *time), clock_getres(clockid_t clock, [[out]] struct timespec *resolution);
[[sets_errno]] int clock_settime(clockid_t clock, [[in]] const struct timespec *time);
[[out, sets_errno]] struct tm *localtime([[in]] const time_t *time), *localtime_r([[in]] const time_t *time, struct tm *tm);
[[out, sets_errno]] struct tm *gmtime([[in]] const time_t *time), *gmtime_r([[in]] const time_t *time, struct tm *tm);
char *ctime([[in]] const time_t *time), *ctime_r([[in]] const time_t *time, BUFFER buf), *asctime([[in]] const struct tm *tm);
[[fails(ret == 0)]] size_t strftime([[out(ret)]] char *buf, size_t size, const char *format, [[in]] const struct tm *tm);
size_t wcsftime(wchar_t *buf, size_t size, const wchar_t *format, [[in]] const struct tm *tm);
char *strptime(const char *s, const char *format, struct tm *tm);
void tzset(void);

unsigned sleep(unsigned seconds), alarm(unsigned seconds);
[[sets_errno]] int usleep(useconds_t microseconds), nanosleep([[in]] const struct timespec *duration, struct timespec *left);
[[returns_errno]] int clock_nanosleep(clockid_t clock, [[as(timer_flags)]] int flags, [[in]] const struct timespec *time, struct timespec *left);
[[sets_errno]] int getitimer([[as(interval_timers)]] unsigned which, [[out]] struct itimerval *value);
[[sets_errno]] int setitimer([[as(interval_timers)]] unsigned which, [[in]] const struct itimerval *value, [[out]] struct itimerval *old);
[[sets_errno]] int timer_create(clockid_t clock, struct sigevent *event, [[out]] timer_t *timer), timer_delete(timer_t timer);
[[sets_errno]] int timer_settime(timer_t timer, [[as(timer_flags)]] int flags, [[in]] const struct itimerspec *value, [[out]] struct itimerspec *old);
[[sets_errno]] int timerfd_create(clockid_t clock, [[hex]] int flags), timerfd_settime(int fd, [[hex]] int flags, [[in]] const struct itimerspec *value, [[out]] struct itimerspec *old);
