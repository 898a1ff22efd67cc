// Runs much of libc, libm, libstdc++ and libgcc_s. Given a folder, it checks that they come from there.
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <regex.h>
#include <sstream>
#include <thread>
#include <unistd.h>
#include <vector>

struct Cleanup {
	~Cleanup() { puts("cancelled"); }
};

static sigjmp_buf back;

int main(int argc, char **argv) {
	std::stringstream maps;
	maps << std::ifstream("/proc/self/maps").rdbuf();
	for (const char *name : {"/libc.", "/libm.", "/libstdc++.", "/libgcc_s."})
		if (argc > 1 && maps.str().find(std::string(argv[1]) + name) == std::string::npos)
			return 1;

	// Every length and alignment has its own code in the string functions.
	static char a[400], b[400];
	long sum = 0;
	for (int n = 0; n < 200; n++)
		for (int shift = 0; shift < 33; shift++) {
			memset(a, 'a' + n % 26, sizeof a);
			a[n + shift] = 0;
			memmove(b + n % 17, a + shift, n + 1);
			sum += strlen(b + n % 17) + !strcmp(a + shift, b + n % 17) + !strncasecmp(a, b, n) + (strchr(a, 0) - a);
		}
	printf("%ld %-8.3s|%+08d %#x %a %10.4Lf\n", sum, "abcdef", 42, 255, 0.1, 2.5L);

	std::map<std::string, double> table;
	for (double x = -30; x < 30; x += 0.37) {
		std::ostringstream key;
		key << std::scientific << x;
		table[key.str()] = sin(x) + exp(x / 9) + lgamma(x) + pow(fabs(x), 1.5) + j0(x) + strtod(key.str().c_str(), nullptr);
	}
	for (auto &[key, value] : table)
		std::cout << key << ' ' << value << '\n';

	regex_t pattern;
	regmatch_t match[2];
	regcomp(&pattern, "x(a|b+)*c$", REG_EXTENDED);
	if (regexec(&pattern, "yxabbac", 2, match, 0) == 0)
		printf("matched at %d\n", match[1].rm_so);

	try {
		std::stoi("none");
	} catch (const std::invalid_argument &e) {
		puts(e.what());
	}
	signal(SIGUSR1, [](int) { siglongjmp(back, 1); });
	if (!sigsetjmp(back, 1))
		raise(SIGUSR1);
	std::thread sleeper([] {
		Cleanup c;
		for (;;)
			pause();
	});
	usleep(20000);
	pthread_cancel(sleeper.native_handle());
	sleeper.join();
	fflush(stdout);
	return system("echo spawned");
}
