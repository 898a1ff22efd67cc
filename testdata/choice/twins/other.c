static int check(void) { return 2; }
int other(void) { return check() + check(); }
