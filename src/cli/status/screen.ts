const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';

/**
 * Redraws the terminal's alternate screen for each item, and leaves the last one on the normal screen.
 * Wrapping is off meanwhile, so wide characters can't push the top out of view. Lines must be printable.
 */
export async function showLive<Item>(
  items: AsyncIterable<Item>,
  linesOf: (item: Item) => readonly string[],
): Promise<void> {
  const { stdout } = process;
  let lines: readonly string[] = [];
  const draw = (): void => {
    // A terminal without a size reports 0.
    const [rows, columns] = [stdout.rows || lines.length, stdout.columns || Number.POSITIVE_INFINITY];
    const visible = lines
      .slice(0, rows)
      .map((line) => (line.length > columns ? `${line.slice(0, columns - 1)}…` : line));
    stdout.write(`\x1b[H${visible.map((line) => `\x1b[2K${line}`).join('\n')}\x1b[J`);
  };
  stdout.on('resize', draw).write(ENTER);
  try {
    for await (const item of items) {
      lines = linesOf(item);
      draw();
    }
  } finally {
    stdout.off('resize', draw).write(`${LEAVE}${lines.join('\n')}\n`);
  }
}
