const NONE: readonly never[] = [];

interface Entry<Member> {
  members: Set<Member>;
  // Handlers subscribe and unsubscribe during a delivery, so it goes over a copy.
  copy?: Member[];
}

/** One channel's subscribers, by their key. Finding those of a key costs the same for any number of keys. */
export class ByKey<Member> {
  private readonly entries = new Map<string | undefined, Entry<Member>>();

  get isEmpty(): boolean {
    return this.entries.size === 0;
  }

  get all(): Member[] {
    return [...this.entries.values()].flatMap(({ members }) => [...members]);
  }

  of(key: string | undefined): readonly Member[] {
    const entry = this.entries.get(key);
    return entry ? (entry.copy ??= [...entry.members]) : NONE;
  }

  add(key: string | undefined, member: Member): void {
    const members = this.entries.get(key)?.members ?? new Set();
    this.entries.set(key, { members: members.add(member), copy: undefined });
  }

  delete(key: string | undefined, member: Member): void {
    const entry = this.entries.get(key);
    if (!entry?.members.delete(member)) return;
    entry.copy = undefined;
    if (entry.members.size === 0) this.entries.delete(key);
  }
}
