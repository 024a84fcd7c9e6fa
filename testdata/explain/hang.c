// Hangs, and states that only look like them.
#include "scene.h"
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>

pthread_mutex_t ledger, accounts;
pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutexattr_t kind;
static pthread_t joined;
static int arrived, cast;

KEEP static void take(pthread_mutex_t *first, pthread_mutex_t *second) {
	pthread_mutex_lock(first);
	meet(&arrived, cast);
	pthread_mutex_lock(second);
	exit(98);
}

KEEP static void transfer(void) { take(&accounts, &ledger); }
KEEP static void audit(void) { take(&ledger, &accounts); }

KEEP static void request(void) {
	meet(&arrived, cast);
	pthread_mutex_lock(&ledger);
	exit(98);
}

static void bank(void) {
	const char *crowd = getenv("CROWD");
	int requests = crowd ? atoi(crowd) : 3;
	cast = 3;
	pthread_t first = start("transfer", transfer);
	start("audit", audit);
	meet(&arrived, cast);
	for (int i = 1; i <= requests; i++) {
		char name[32];
		snprintf(name, sizeof name, "request-%d", i);
		start(name, request);
	}
	ready();
	pthread_join(first, NULL);
}

static void writer(void) {
	pthread_rwlock_wrlock(&catalog);
	meet(&arrived, cast);
	pthread_mutex_lock(&ledger);
}

static void reader(void) {
	meet(&arrived, cast);
	pthread_rwlock_rdlock(&catalog);
}

static void second_writer(void) {
	meet(&arrived, cast);
	pthread_rwlock_wrlock(&catalog);
}

// ring is a cycle through a join, an rwlock and a mutex.
static void ring(void) {
	cast = 4;
	pthread_mutex_lock(&ledger);
	start("writer", writer);
	start("second-writer", second_writer);
	joined = start("reader", reader);
	meet(&arrived, cast);
	ready();
	pthread_join(joined, NULL);
}

static void read_held(void) {
	cast = 2;
	pthread_rwlock_rdlock(&catalog);
	start("second-writer", second_writer);
	meet(&arrived, cast);
	ready();
	rest();
}

static void self(void) {
	ready();
	take(&ledger, &ledger);
}

static void lock_and_leave(void) { pthread_mutex_lock(&ledger); }

static void exited(void) {
	pthread_join(start("leaver", lock_and_leave), NULL);
	ready();
	request();
}

static void main_exited(void) {
	pthread_mutex_lock(&ledger);
	start("request", request);
	ready();
	pthread_exit(NULL);
}

static void hold(void) {
	pthread_mutex_lock(&ledger);
	meet(&arrived, cast);
	rest();
}

static void held(void) {
	cast = 2;
	start("holder", hold);
	ready();
	request();
}

static void forked(void) {
	cast = 2;
	start("holder", hold);
	meet(&arrived, cast);
	if (fork() == 0) {
		pthread_setname_np(pthread_self(), "child");
		ready();
		request();
	}
	wait(NULL);
}

// timed is a cycle that ends by itself.
static void timed(void) {
	cast = 2;
	pthread_mutex_lock(&accounts);
	start("audit", audit);
	meet(&arrived, cast);
	ready();
	pthread_mutex_timedlock(&ledger, &(struct timespec){time(NULL) + 3600, 0});
}

static void *shared(void) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }

static void processes(void) {
	struct { pthread_mutex_t locks[2]; int arrived; } *s = shared();
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	for (int i = 0; i < 2; i++) pthread_mutex_init(&s->locks[i], &kind);
	int child = fork() == 0;
	if (child) pthread_setname_np(pthread_self(), "child");
	pthread_mutex_lock(&s->locks[child]);
	meet(&s->arrived, 2);
	if (!child) ready();
	pthread_mutex_lock(&s->locks[!child]);
}

// files has a parent wait for a child that wants its file lock.
static void files(void) {
	flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
	pid_t child = fork();
	if (child == 0) {
		pthread_setname_np(pthread_self(), "child");
		ready();
		flock(open("lock", O_RDWR), LOCK_EX);
	}
	waitpid(child, NULL, 0);
}

// churn takes the locks in both orders, but never both at once. Looks taken one
// after another can see each thread wait for a lock that the other holds.
static void churn(void) {
	for (unsigned turn = (size_t)pthread_self() >> 12;; turn = turn * 1103515245 + 12345) {
		pthread_mutex_t *lock = turn >> 16 & 1 ? &ledger : &accounts;
		pthread_mutex_lock(lock);
		usleep(1);
		pthread_mutex_unlock(lock);
	}
}

static void brief(void) {
	pthread_mutex_lock(&ledger);
	usleep(1);
	pthread_mutex_unlock(&ledger);
}

static void healthy(void) {
	for (int i = 0; i < 6; i++) start("churn", churn);
	ready();
	for (;;) pthread_join(start("brief", brief), NULL);
}

int main(int argc, char **argv) {
	const char *type = argc > 2 ? argv[2] : "";
	pthread_mutexattr_init(&kind);
	if (strcmp(type, "recursive") == 0) pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
	if (strcmp(type, "errorcheck") == 0) pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
	if (strcmp(type, "robust") == 0) pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	if (strcmp(type, "inherit") == 0) pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&ledger, &kind);
	pthread_mutex_init(&accounts, &kind);
	return play((struct role[]){{"bank", bank}, {"ring", ring}, {"read-held", read_held}, {"self", self},
		{"exited", exited}, {"main-exited", main_exited}, {"held", held}, {"forked", forked}, {"timed", timed},
		{"processes", processes}, {"files", files}, {"healthy", healthy}, {0}}, argv[1]);
}
