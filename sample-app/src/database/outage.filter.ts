import {
  type ArgumentsHost,
  Catch,
  HttpException,
  Inject,
  ServiceUnavailableException,
} from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { DataSource } from 'typeorm';

/** Tells the buyer when a request failed because Postgres is away, and not for a bug. */
@Catch()
export class OutageFilter extends BaseExceptionFilter {
  @Inject() private readonly db!: DataSource;

  override catch(error: unknown, host: ArgumentsHost): void {
    if (error instanceof HttpException) return super.catch(error, host);
    const outage = new ServiceUnavailableException(
      'The shop cannot reach its database. Try again in a moment.',
    );
    this.db.query('SELECT').then(
      () => super.catch(error, host),
      () => super.catch(outage, host),
    );
  }
}
