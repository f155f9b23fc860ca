import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Notifier, OnNotify, type NotifiedCache } from 'nestjs-pg-queue';
import { Repository } from 'typeorm';
import { Changes } from '../live/changes.js';
import { Flag } from './flag.entity.js';

/** Feature flags, read from memory. The table's trigger drops a changed flag on every pod. */
@Injectable()
export class FlagsService implements OnApplicationBootstrap {
  private readonly cache: NotifiedCache<string, boolean>;

  constructor(
    @InjectRepository(Flag) private readonly flags: Repository<Flag>,
    private readonly changes: Changes,
    notifier: Notifier,
  ) {
    this.cache = notifier.cache('flags', (name) => flags.existsBy({ name, enabled: true }));
  }

  isEnabled(name: string): Promise<boolean> {
    return this.cache.get(name);
  }

  async set(name: string, enabled: boolean): Promise<void> {
    await this.flags.upsert({ name, enabled }, ['name']);
  }

  /** A trigger cannot write to a stored channel, so the pods pass its notification on. */
  @OnNotify('flags')
  announce(): Promise<void> {
    return this.changes.announce({ part: 'flags' });
  }

  /** A flag may have changed while no pod was listening. */
  onApplicationBootstrap(): Promise<void> {
    return this.announce();
  }
}
