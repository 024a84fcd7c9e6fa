package main

// The flag parser imports net, which links libc wherever cgo is on, as it is for a plain
// "go install". This file is built only then, and keeps the binary one that runs in any container.

/*
#cgo LDFLAGS: -static
#include <netdb.h>

// We look up no host. glibc's own getaddrinfo would make the linker warn that it needs shared libraries.
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) { return EAI_FAIL; }
void freeaddrinfo(struct addrinfo *found) {}
*/
import "C"
