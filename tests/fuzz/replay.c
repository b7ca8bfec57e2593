/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a target on each file in the folders or files given, with no fuzzer. */
#include <ftw.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static unsigned int replayed_count;

static int replay(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	if (type == FTW_D)
		return 0;

	const size_t size = status->st_size;
	uint8_t *data = fuzz_alloc(size);
	FILE *file = fopen(path, "rbe");

	/* If it crashes, the last line names it. */
	(void)fprintf(stderr, "%s\n", path);
	FUZZ_CHECK(file != NULL && fread(data, 1, size, file) == size);
	(void)fclose(file);
	LLVMFuzzerTestOneInput(data, size);
	free(data);
	replayed_count++;
	return 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		FUZZ_CHECK(nftw(argv[i], replay, 4, 0) == 0);
	FUZZ_CHECK(replayed_count > 0);
	return EXIT_SUCCESS;
}
