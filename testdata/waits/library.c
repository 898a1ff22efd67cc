// A library with enough functions to keep the recorder busy for a moment.
int loaded(int n) { return n + 1; }

#define ONE(name) int name(int n) { return n * __COUNTER__ + 1; }
#define FOUR(name) ONE(name##a) ONE(name##b) ONE(name##c) ONE(name##d)
#define SIXTEEN(name) FOUR(name##a) FOUR(name##b) FOUR(name##c) FOUR(name##d)
#define SIXTY_FOUR(name) SIXTEEN(name##a) SIXTEEN(name##b) SIXTEEN(name##c) SIXTEEN(name##d)

SIXTY_FOUR(first) SIXTY_FOUR(second) SIXTY_FOUR(third) SIXTY_FOUR(fourth)
