int other(void);
static int check(void) { return 1; }
int main(void) { return check() + other() - 5; }
