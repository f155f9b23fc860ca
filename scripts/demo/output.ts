const BAR_WIDTH = 30;

export const heading = (text: string): void => console.log(`\n${text}`);

export const say = (text: string): void => console.log(`  ${text}`);

export const whole = (value: number): string => Math.round(value).toLocaleString('en-US');

/** Redraws one line on a terminal. In a log, it prints a line for each fifth. */
export function progressBar(total: number): (done: number) => void {
  let lastFifth = 0;
  return (done) => {
    const share = Math.min(done / total, 1);
    const fifth = Math.floor(share * 5);
    const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
    const line = `[${bar}] ${whole(done)} / ${whole(total)}`;
    if (process.stdout.isTTY) process.stdout.write(`\r  ${line}${share === 1 ? '\n' : ''}`);
    else if (fifth > lastFifth) say(line);
    lastFifth = fifth;
  };
}
