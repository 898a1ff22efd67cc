/* Strings, numbers in text, characters and locales. */


WITH_CHECKED_POINTER(void, memcpy, void *dest, [[in(n)]] const void *src, size_t n);
WITH_CHECKED_POINTER(void, mempcpy, void *dest, [[in(n)]] const void *src, size_t n);
WITH_CHECKED_POINTER(void, memmove, void *dest, [[in(n)]] const void *src, size_t n);
WITH_CHECKED_POINTER(void, memset, void *dest, int c, size_t n);
WITH_CHECKED(void, explicit_bzero, void *dest, size_t n);
void bzero(void *dest, size_t n);
int memcmp([[in(n)]] const void *s1, [[in(n)]] const void *s2, size_t n), bcmp([[in(n)]] const void *s1, [[in(n)]] const void *s2, size_t n);
void *memchr([[in(n)]] const void *s, [[char]] int c, size_t n), *memrchr([[in(n)]] const void *s, [[char]] int c, size_t n);
void *rawmemchr(const void *s, [[char]] int c), *memccpy(void *dest, const void *src, [[char]] int c, size_t n);
void *memmem([[in(size)]] const void *haystack, size_t size, [[in(needle_size)]] const void *needle, size_t needle_size);

size_t strlen(const char *s), strnlen([[max(n)]] const char *s, size_t n);
WITH_CHECKED_POINTER(char, strcpy, BUFFER dest, const char *src);
WITH_CHECKED_POINTER([[address]] char, stpcpy, BUFFER dest, const char *src);
WITH_CHECKED_POINTER([[max(n)]] char, strncpy, BUFFER dest, [[max(n)]] const char *src, size_t n);
WITH_CHECKED_POINTER([[address]] char, stpncpy, BUFFER dest, [[max(n)]] const char *src, size_t n);
WITH_CHECKED_POINTER(char, strcat, char *dest, const char *src);
WITH_CHECKED_POINTER(char, strncat, char *dest, [[max(n)]] const char *src, size_t n);
WITH_CHECKED(size_t, strlcpy, [[out, max(size)]] char *dest, const char *src, size_t size);
WITH_CHECKED(size_t, strlcat, [[in, out, max(size)]] char *dest, const char *src, size_t size);
[[sets_errno]] char *strdup(const char *s), *__strdup(const char *s), *strndup([[max(n)]] const char *s, size_t n);
int strcmp(const char *s1, const char *s2), strcasecmp(const char *s1, const char *s2), strcoll(const char *s1, const char *s2);
int strverscmp(const char *s1, const char *s2), strcoll_l(const char *s1, const char *s2, locale_t locale);
int strncmp([[max(n)]] const char *s1, [[max(n)]] const char *s2, size_t n), strncasecmp([[max(n)]] const char *s1, [[max(n)]] const char *s2, size_t n);
size_t strxfrm(BUFFER dest, const char *src, size_t n), strspn(const char *s, const char *accept), strcspn(const char *s, const char *reject);
char *strchr(const char *s, [[char]] int c), *strrchr(const char *s, [[char]] int c), *strchrnul(const char *s, [[char]] int c);
char *index(const char *s, [[char]] int c), *rindex(const char *s, [[char]] int c), *strpbrk(const char *s, const char *accept);
char *strstr(const char *haystack, const char *needle), *strcasestr(const char *haystack, const char *needle);
char *strtok(char *s, const char *delimiters), *strtok_r(char *s, const char *delimiters, char **state), *strsep([[in]] char **s, const char *delimiters);
char *strerror([[as(errors)]] int errnum), *strerror_r([[as(errors)]] int errnum, BUFFER buf, size_t size), *strsignal(SIGNAL sig);
[[returns_errno]] int __xpg_strerror_r([[as(errors)]] int errnum, [[out, max(size)]] char *buf, size_t size);
int regcomp(regex_t *regex, const char *pattern, [[as(regcomp_flags)]] int flags);
int regexec(const regex_t *regex, const char *string, size_t count, regmatch_t matches[count], [[hex]] int flags);
size_t regerror(int code, const regex_t *regex, [[out, max(size)]] char *buf, size_t size);
void regfree(regex_t *regex);

int atoi(const char *s);
long atol(const char *s);
long long atoll(const char *s);
double atof(const char *s), strtod(const char *s, [[out]] char **end), strtod_l(const char *s, [[out]] char **end, locale_t locale);
float strtof(const char *s, [[out]] char **end);
long double strtold(const char *s, [[out]] char **end);
WITH_C23(long, strtol, (const char *s, [[out]] char **end, int base));
WITH_C23(long long, strtoll, (const char *s, [[out]] char **end, int base));
WITH_C23(unsigned long, strtoul, (const char *s, [[out]] char **end, int base));
WITH_C23(unsigned long long, strtoull, (const char *s, [[out]] char **end, int base));
WITH_C23(intmax_t, strtoimax, (const char *s, [[out]] char **end, int base));
WITH_C23(uintmax_t, strtoumax, (const char *s, [[out]] char **end, int base));
WITH_C23(long, wcstol, (const wchar_t *s, wchar_t **end, int base));

#define CLASS(name) int is##name([[char]] int c), isw##name([[char]] wint_t c)
CLASS(alnum); CLASS(alpha); CLASS(blank); CLASS(cntrl); CLASS(digit); CLASS(graph);
CLASS(lower); CLASS(print); CLASS(punct); CLASS(space); CLASS(upper); CLASS(xdigit);
[[char]] int tolower([[char]] int c), toupper([[char]] int c), wctob([[char]] wint_t c);
[[char]] wint_t towlower([[char]] wint_t c), towupper([[char]] wint_t c), btowc([[char]] int c);
wctype_t wctype(const char *name);
int iswctype([[char]] wint_t c, wctype_t class), wcwidth([[char]] wchar_t c), wcswidth(const wchar_t *s, size_t n);
const unsigned short **__ctype_b_loc(void);
const int32_t **__ctype_tolower_loc(void), **__ctype_toupper_loc(void);
size_t __ctype_get_mb_cur_max(void);

size_t wcslen(const wchar_t *s), wcsnlen(const wchar_t *s, size_t n), wcsxfrm(wchar_t *dest, const wchar_t *src, size_t n);
int wcscmp(const wchar_t *s1, const wchar_t *s2), wcscoll(const wchar_t *s1, const wchar_t *s2);
int wcsncmp(const wchar_t *s1, const wchar_t *s2, size_t n), wmemcmp(const wchar_t *s1, const wchar_t *s2, size_t n);
wchar_t *wcschr(const wchar_t *s, [[char]] wchar_t c), *wcsrchr(const wchar_t *s, [[char]] wchar_t c), *wmemchr(const wchar_t *s, [[char]] wchar_t c, size_t n);
wchar_t *wcsdup(const wchar_t *s), *wcstok(wchar_t *s, const wchar_t *delimiters, wchar_t **state), *wcsstr(const wchar_t *haystack, const wchar_t *needle);
WITH_CHECKED_POINTER(wchar_t, wcscpy, wchar_t *dest, const wchar_t *src);
WITH_CHECKED_POINTER(wchar_t, wcscat, wchar_t *dest, const wchar_t *src);
WITH_CHECKED_POINTER(wchar_t, wcsncpy, wchar_t *dest, const wchar_t *src, size_t n);
WITH_CHECKED_POINTER(wchar_t, wmemcpy, wchar_t *dest, const wchar_t *src, size_t n);
WITH_CHECKED_POINTER(wchar_t, wmemmove, wchar_t *dest, const wchar_t *src, size_t n);
WITH_CHECKED_POINTER(wchar_t, wmemset, wchar_t *dest, [[char]] wchar_t c, size_t n);

/* A length of -2 says that the character is not complete. Without s, these only ask about the state, and store nothing. */
int mblen([[max(n)]] const char *s, size_t n), mbtowc(wchar_t *c, [[max(n)]] const char *s, size_t n), wctomb(BUFFER s, [[char]] wchar_t c);
int mbsinit(const mbstate_t *state);
[[sets_errno]] size_t mbrlen([[max(n)]] const char *s, size_t n, mbstate_t *state), __mbrlen([[max(n)]] const char *s, size_t n, mbstate_t *state);
[[sets_errno]] size_t mbrtowc(wchar_t *c, [[max(n)]] const char *s, size_t n, mbstate_t *state), mbrtoc32(char32_t *c, [[max(n)]] const char *s, size_t n, mbstate_t *state);
WITH_CHECKED([[sets_errno]] size_t, wcrtomb, [[out(ret)]] char *s, [[char]] wchar_t c, mbstate_t *state);
WITH_CHECKED([[sets_errno]] size_t, mbstowcs, wchar_t *dest, const char *src, size_t n);
WITH_CHECKED([[sets_errno]] size_t, wcstombs, [[out(ret)]] char *dest, const wchar_t *src, size_t n);
WITH_CHECKED([[sets_errno]] size_t, mbsrtowcs, wchar_t *dest, [[in]] const char **src, size_t n, mbstate_t *state);
WITH_CHECKED([[sets_errno]] size_t, mbsnrtowcs, wchar_t *dest, const char **src, size_t size, size_t n, mbstate_t *state);
WITH_CHECKED([[sets_errno]] size_t, wcsrtombs, [[out(ret)]] char *dest, const wchar_t **src, size_t n, mbstate_t *state);
[[sets_errno(ret == -1)]] iconv_t iconv_open(const char *to, const char *from);
[[sets_errno]] size_t iconv(iconv_t converter, char **in, [[in, out]] size_t *in_left, char **out, [[in, out]] size_t *out_left);
[[sets_errno]] int iconv_close(iconv_t converter);

char *setlocale([[as(categories)]] int category, const char *locale), *nl_langinfo([[as(language_items)]] nl_item item);
struct lconv *localeconv(void);
[[sets_errno]] locale_t newlocale([[hex]] int categories, const char *name, locale_t base), duplocale(locale_t locale), uselocale(locale_t locale);
void freelocale(locale_t locale);
char *textdomain(const char *domain), *bindtextdomain(const char *domain, const char *dir), *bind_textdomain_codeset(const char *domain, const char *codeset);
char *gettext(const char *msgid), *dgettext(const char *domain, const char *msgid), *dcgettext(const char *domain, const char *msgid, [[as(categories)]] int category);
char *ngettext(const char *singular, const char *plural, unsigned long n), *dngettext(const char *domain, const char *singular, const char *plural, unsigned long n);
char *dcngettext(const char *domain, const char *singular, const char *plural, unsigned long n, [[as(categories)]] int category);
