/* Sockets, and the names of hosts. */

#define FAMILY [[as(families)]] int family
#define MESSAGE_FLAGS [[as(message_flags)]] int flags
#define ADDRESS [[sockaddr, in(addrlen)]] const struct sockaddr *addr, socklen_t addrlen
#define ROOM_FOR_ADDRESS struct sockaddr *addr, [[in, out]] socklen_t *addrlen

[[sets_errno]] int socket(FAMILY, [[as(socket_types)]] int type, int protocol), socketpair(FAMILY, [[as(socket_types)]] int type, int protocol, [[out]] int fds[2]);
[[sets_errno]] int bind(int fd, ADDRESS), connect(int fd, ADDRESS), listen(int fd, int backlog), shutdown(int fd, [[as(shutdowns)]] int how);
[[sets_errno]] int accept(int fd, ROOM_FOR_ADDRESS), accept4(int fd, ROOM_FOR_ADDRESS, [[as(socket_types)]] int flags);
[[sets_errno]] int getsockname(int fd, ROOM_FOR_ADDRESS), getpeername(int fd, ROOM_FOR_ADDRESS);
[[sets_errno]] int setsockopt(int fd, [[as(socket_levels)]] int level, int option, [[in(size)]] const void *value, socklen_t size);
[[sets_errno]] int getsockopt(int fd, [[as(socket_levels)]] int level, int option, void *value, [[in, out]] socklen_t *size);
[[sets_errno]] ssize_t send(int fd, [[in(size)]] const void *buf, size_t size, MESSAGE_FLAGS), sendto(int fd, [[in(size)]] const void *buf, size_t size, MESSAGE_FLAGS, ADDRESS);
[[sets_errno]] ssize_t sendmsg(int fd, const struct msghdr *message, MESSAGE_FLAGS), recvmsg(int fd, struct msghdr *message, MESSAGE_FLAGS);

/* With MSG_TRUNC, the result of these may be more than the buffer holds. */
#define RECEIVED [[out(ret), max(size)]] void *buf, size_t size
[[sets_errno]] ssize_t recv(int fd, RECEIVED, MESSAGE_FLAGS), __recv_chk(int fd, RECEIVED, size_t room, MESSAGE_FLAGS);
[[sets_errno]] ssize_t recvfrom(int fd, RECEIVED, MESSAGE_FLAGS, ROOM_FOR_ADDRESS), __recvfrom_chk(int fd, RECEIVED, size_t room, MESSAGE_FLAGS, ROOM_FOR_ADDRESS);

[[as(address_errors), fails(ret != 0)]] int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, [[out]] struct addrinfo **result);
[[as(address_errors), fails(ret != 0)]] int getnameinfo(ADDRESS, [[out, max(host_size)]] char *host, socklen_t host_size,
	[[out, max(service_size)]] char *service, socklen_t service_size, [[hex]] int flags);
void freeaddrinfo(struct addrinfo *list), setservent(int stay_open), endservent(void);
const char *gai_strerror([[as(address_errors)]] int code), *hstrerror(int code);
struct hostent *gethostbyname(const char *name);
int gethostbyname_r(const char *name, ENTRY(hostent), int *h_error), gethostbyaddr_r([[in(addrlen)]] const void *addr, socklen_t addrlen, FAMILY, ENTRY(hostent), int *h_error);
struct servent *getservbyname(const char *name, const char *protocol), *getservbyport(int port, const char *protocol), *getservent(void);
struct protoent *getprotobyname(const char *name);

[[sets_errno]] int inet_pton(FAMILY, const char *text, void *addr);
[[sets_errno]] const char *inet_ntop(FAMILY, const void *addr, [[address]] char *buf, socklen_t size);
[[fails(ret == 0)]] int inet_aton(const char *text, [[out]] struct in_addr *addr);
char *inet_ntoa(struct in_addr addr);
in_addr_t inet_addr(const char *text);
uint16_t htons(uint16_t n), ntohs(uint16_t n);
uint32_t htonl(uint32_t n), ntohl(uint32_t n);
[[sets_errno(ret == 0)]] unsigned if_nametoindex(const char *name);
[[sets_errno]] char *if_indextoname(unsigned index, [[address]] char name[16]);
[[sets_errno]] struct if_nameindex *if_nameindex(void);
[[sets_errno]] int getifaddrs([[out]] struct ifaddrs **list);
void if_freenameindex(struct if_nameindex *list), freeifaddrs(struct ifaddrs *list);
