import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Notifier, type NotifiedCache } from 'nestjs-pg-queue';
import { Repository } from 'typeorm';
import { Flag } from './flag.entity.js';

/** Feature flags, read from memory. The table's trigger drops a changed flag on every pod. */
@Injectable()
export class FlagsService {
  private readonly cache: NotifiedCache<string, boolean>;

  constructor(
    @InjectRepository(Flag) private readonly flags: Repository<Flag>,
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
}
