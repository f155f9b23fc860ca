import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, type HealthCheckResult } from '@nestjs/terminus';
import { PgQueueHealthIndicator } from 'nestjs-pg-queue/terminus';

@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly pgQueue: PgQueueHealthIndicator,
  ) {}

  /** Stays up while the database is away, because a restart would not bring it back. */
  @Get('live')
  @HealthCheck()
  live(): Promise<HealthCheckResult> {
    return this.health.check([() => this.pgQueue.liveness('pgQueue')]);
  }

  @Get('ready')
  @HealthCheck()
  ready(): Promise<HealthCheckResult> {
    return this.health.check([() => this.pgQueue.readiness('pgQueue')]);
  }
}
