/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/stat/screen.h"

#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static SCREEN *terminal;
static char *shown;
static int first_line;

bool screen_open(void)
{
	if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
		terminal = newterm(NULL, stdout, stdin);
	if (!terminal)
		return false;
	if (!tigetstr("cup")) {
		screen_close();
		return false;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	return true;
}

void screen_close(void)
{
	endwin();
	delscreen(terminal);
	free(shown);
}

static void screen_paint(void)
{
	const int room = LINES - 1;
	int count = 0;

	for (const char *at = shown; at && (at = strchr(at, '\n')); at++)
		count++;
	first_line = MAX(MIN(first_line, count - room), 0);
	erase();

	const char *line = shown;

	for (int i = 0; i < MIN(count, first_line + room); i++) {
		const int len = (int)strcspn(line, "\n");

		attrset(line[strspn(line, " ")] == '!' ? A_BOLD : A_NORMAL);
		if (i >= first_line)
			mvaddnstr(i - first_line, 0, line, MIN(len, COLS));
		line += len + 1;
	}
	attrset(A_REVERSE);
	mvaddstr(room, 0, count > room ? " q quits; the arrow and page keys scroll " : " q quits ");
	refresh();
}

void screen_show(char *text)
{
	free(shown);
	shown = text;
	screen_paint();
}

bool screen_attend(int ms)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	timeout(ms);

	const int key = getch();

	/* With no events asked for, only a hang-up counts. */
	if (key == ERR)
		return poll(&input, 1, 0) <= 0;
	first_line += (key == KEY_DOWN) - (key == KEY_UP) +
		      (LINES - 1) * ((key == KEY_NPAGE) - (key == KEY_PPAGE));
	screen_paint();
	return key != 'q';
}
