/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * mpirun ... halo BYTES SECONDS: pass a block round a ring of ranks, as a simulation passes the
 * edges of its cells, for about that long. Prints the microseconds that each exchange took.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define BATCH 20

static void exchange_batch(char *blocks, int len, int rank, int ranks)
{
	MPI_Request receive;

	for (int i = 0; i < BATCH; i++) {
		MPI_Irecv(blocks, len, MPI_BYTE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
			  &receive);
		MPI_Send(blocks + len, len, MPI_BYTE, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
		MPI_Wait(&receive, MPI_STATUS_IGNORE);
	}
}

int main(int argc, char **argv)
{
	const int len = argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
	char *blocks = len > 0 ? calloc(2, len) : NULL;
	double elapsed_s = 0;
	int rank, ranks, count = 0;

	if (blocks == NULL) {
		(void)fputs("usage: halo BYTES SECONDS\n", stderr);
		return EXIT_FAILURE;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	/* The first batch makes the connections. */
	exchange_batch(blocks, len, rank, ranks);
	MPI_Barrier(MPI_COMM_WORLD);

	const double start_s = MPI_Wtime(), wanted_s = strtod(argv[2], NULL);

	do {
		exchange_batch(blocks, len, rank, ranks);
		count += BATCH;
		elapsed_s = MPI_Wtime() - start_s;
		MPI_Bcast(&elapsed_s, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	} while (elapsed_s < wanted_s);
	if (rank == 0)
		printf("%f\n", elapsed_s * 1e6 / count);
	free(blocks);
	return MPI_Finalize();
}
