import { createHash } from 'node:crypto';

/** Choices that follow from a seed. The machine's timing does not, so no two runs are the same. */
export class Random {
  private draws = 0;

  constructor(private readonly seed: string) {}

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    const draw = createHash('sha256').update(`${this.seed}/${this.draws++}`).digest();
    return least + (draw.readUInt32BE() % (most - least + 1));
  }

  oneIn(count: number): boolean {
    return this.between(1, count) === 1;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)]!;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length - 1), 1)[0]!);
  }
}
