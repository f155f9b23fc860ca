import { Injectable } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { FlagsService } from '../flags/flags.service.js';

export interface Email {
  /** Emails with the same key are sent once. */
  key: string;
  to: string;
  subject: string;
}

/** Plays the mail provider: it delivers to a table, and is down while `mail-outage` is on. */
@Injectable()
export class Mailer {
  constructor(
    private readonly db: DataSource,
    private readonly flags: FlagsService,
  ) {}

  async send({ key, to, subject }: Email): Promise<void> {
    if (await this.flags.isEnabled('mail-outage')) throw new Error('The mail provider is down');
    const insert = 'INSERT INTO sent_emails VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
    await this.db.query(insert, [key, to, subject]);
  }

  async countSent(): Promise<number> {
    const [{ count }] = await this.db.query<[{ count: string }]>(
      'SELECT count(*) FROM sent_emails',
    );
    return Number(count);
  }
}
