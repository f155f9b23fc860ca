import { QuickRandom } from './programs.js';
import { type Mishaps, Simulation } from './simulation.js';

export interface Found {
  cases: number;
  holds: number;
  failures: { seed: number; mishaps: Mishaps; faults: string[] }[];
}

/**
 * Runs each seed's program undisturbed, and then with mishaps at points all over that run: at every
 * `stride`th event a crash, and in turn a second crash, a cancel or a deploy.
 */
export async function search(seeds: number[], stride: number): Promise<Found> {
  const found: Found = { cases: 0, holds: 0, failures: [] };
  for (const seed of seeds) {
    const random = new QuickRandom(seed);
    const run = async (mishaps: Mishaps): Promise<number> => {
      const simulation = new Simulation(seed, mishaps);
      const faults = await simulation.run().catch((error: Error) => [error.message]);
      if (faults.length > 0) found.failures.push({ seed, mishaps, faults: faults.slice(0, 3) });
      found.cases++;
      found.holds += simulation.holds;
      return simulation.events;
    };
    const events = await run({});
    for (let at = seed % stride; at < events; at += stride) {
      const [crashesAt, later, runs] = [[at], at + random.between(1, 40), random.between(1, 3)];
      await run({ crashesAt });
      const others: Mishaps[] = [
        { crashesAt: [at, later] },
        { cancelAt: at },
        { crashesAt, cancelAt: later },
        { crashesAt, renameAfter: runs },
        { crashesAt, addAfter: runs },
        { crashesAt, addAfter: runs - 1, renameAfter: runs },
      ];
      await run(others[random.between(0, others.length - 1)]!);
    }
  }
  return found;
}
