// Loads the library that its argument names, and calls it.
#include <dlfcn.h>

__attribute__((noipa)) int load(const char *path) {
	void *library = dlopen(path, RTLD_NOW);
	return !library || ((int (*)(int))dlsym(library, "loaded"))(1) != 2;
}

int main(int argc, char **argv) { return argc != 2 || load(argv[1]); }
