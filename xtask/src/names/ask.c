/* Lets `cargo xtask names` question a libpfm4 of any architecture.
 *
 * `ask list PMU` prints each event of the PMU, followed by its unit masks as NAME=CODE.
 * `ask encode FILE` prints config and config1 for each line of the file, or `-`.
 */
#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <string.h>

static void list_events(int first)
{
    for (int index = first; index != -1; index = pfm_get_event_next(index)) {
        pfm_event_info_t event = {0};
        if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
            continue;
        printf("%s", event.name);
        for (int number = 0; number < event.nattrs; number++) {
            pfm_event_attr_info_t mask = {0};
            if (pfm_get_event_attr_info(index, number, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
                mask.type == PFM_ATTR_UMASK)
                printf(" %s=%" PRIx64, mask.name, mask.code);
        }
        putchar('\n');
    }
}

static void encode_lines(FILE *names)
{
    char line[1024];
    while (fgets(line, sizeof line, names)) {
        struct perf_event_attr attr = {0};
        pfm_perf_encode_arg_t answer = {.attr = &attr};
        uint64_t codes[8];
        pfm_pmu_encode_arg_t raw = {.codes = codes, .count = 8};
        line[strcspn(line, "\n")] = 0;
        if (pfm_get_os_event_encoding(line, PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &answer) == PFM_SUCCESS)
            printf("%" PRIx64 " %" PRIx64 "\n", (uint64_t)attr.config, (uint64_t)attr.config1);
#ifdef __aarch64__
        /* For some cores it wants their PMU in sysfs. The register's low half is the code. */
        else if (pfm_get_os_event_encoding(line, PFM_PLM3, PFM_OS_NONE, &raw) == PFM_SUCCESS)
            printf("%" PRIx64 " 0\n", raw.codes[0] & 0xffff);
#endif
        else
            puts("-");
    }
}

int main(int count, char **arguments)
{
    if (count != 3 || pfm_initialize() != PFM_SUCCESS)
        return 1;
    if (!strcmp(arguments[1], "encode")) {
        FILE *names = fopen(arguments[2], "r");
        if (names)
            encode_lines(names);
        return !names;
    }
    for (pfm_pmu_t number = 0; number < PFM_PMU_MAX; number++) {
        pfm_pmu_info_t pmu = {0};
        if (pfm_get_pmu_info(number, &pmu) == PFM_SUCCESS && !strcmp(pmu.name, arguments[2]))
            list_events(pmu.first_event);
    }
    return 0;
}
