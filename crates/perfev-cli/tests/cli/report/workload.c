/* Spends 75% of its CPU time in heavy() and 25% in light(), whatever else the machine does.
 * -DLIBRARY builds only those two, and -DCALLER only the rest. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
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

static int bell[2];

/* Rings 10 ms after the main thread has left its CPU, which a timer of that thread's own would not
 * wait for. The file says `running` until then, and afterwards lists the arguments of its call. */
static void *ring(void *unused) {
    prctl(PR_SET_NAME, "ringer");
    for (int round = 0; round < 20; round++) {
        for (int argument = -1; argument != bell[0]; usleep(1000)) {
            char call[256] = "";
            int file = open("/proc/self/syscall", O_RDONLY);
            if (read(file, call, sizeof call - 1) <= 0) _exit(1);
            sscanf(call, "%*d %i", &argument);
            close(file);
        }
        usleep(10000);
        if (write(bell[1], "!", 1) != 1) _exit(1);
    }
    return NULL;
}

__attribute__((noinline)) void doze(void) {
    pthread_t ringer;
    char sound;
    if (pipe(bell) || pthread_create(&ringer, NULL, ring, NULL)) _exit(1);
    for (int round = 0; round < 20; round++)
        if (read(bell[0], &sound, 1) != 1) _exit(1);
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
