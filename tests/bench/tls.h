/* SPDX-License-Identifier: BSD-3-Clause */
/* TLS 1.3 with AES-256-GCM, from OpenSSL, for the TCP baseline. */
#ifndef SLUICE_TESTS_BENCH_TLS_H
#define SLUICE_TESTS_BENCH_TLS_H

#include <stdbool.h>
#include <sys/types.h>

#include <openssl/ssl.h>

/* Shake hands on the connected socket @fd, which then blocks no more. Exits on failure. */
SSL *tls_start(int fd, bool listens);

/* What send() or recv() would have given for this @result of SSL_write() or SSL_read(). */
ssize_t tls_result(SSL *tls, int result);

#endif
