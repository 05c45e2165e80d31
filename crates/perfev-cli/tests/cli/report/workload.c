/* Spends 75% of its CPU time in heavy() and 25% in light(), whatever else the machine does.
 * -DLIBRARY builds only those two, and -DCALLER only the rest. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void heavy(void), light(void);

#ifndef CALLER
static long cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

#define SPIN(nanoseconds) \
    for (long end = cpu_time() + (nanoseconds); cpu_time() < end;) \
        for (int i = 0; i < 100000; i++) __asm__ volatile("")

__attribute__((noinline)) void heavy(void) { SPIN(7500000); }
__attribute__((noinline)) void light(void) { SPIN(2500000); }
#endif

#ifndef LIBRARY
__attribute__((noinline)) void work(void) {
    for (int round = 0; round < 40; round++) {
        heavy();
        light();
    }
}

__attribute__((noinline)) void doze(void) {
    struct timespec nap = {0, 10000000};
    for (int round = 0; round < 20; round++) nanosleep(&nap, NULL);
}

__attribute__((noinline)) void descend(int depth) {
    volatile char frame[512];
    frame[0] = depth;
    if (depth > 0) descend(depth - 1); else for (int round = 0; round < 10; round++) heavy();
    frame[1] = frame[0];
}

static void handle(int number) { descend(0); }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "work";
    if (!strcmp(mode, "doze")) doze();
    else if (!strcmp(mode, "descend")) descend(20);
    else if (!strcmp(mode, "signal")) signal(SIGUSR1, handle), raise(SIGUSR1);
    else if (!strcmp(mode, "work")) work();
    else if (fork() != 0) wait(NULL);
    else if (!strcmp(mode, "fork")) work();
    else execv(argv[2], argv + 2);
    return 0;
}
#endif
