import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import {
  type CanActivate,
  Controller,
  type ExecutionContext,
  Get,
  HttpCode,
  Inject,
  Post,
  Res,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import type { DashboardHandler } from '../http/dashboard-handler.js';
import type { PgQueueDashboardOptions } from './dashboard-options.js';

export const HANDLER = Symbol('dashboard handler');
export const LATE_GUARDS = Symbol('dashboard guards');

interface FastifyReply {
  raw: ServerResponse;
  request: { body?: unknown };
  hijack(): void;
  getHeaders(): OutgoingHttpHeaders;
}

/** Express hands out Node's own response; Fastify wraps it. */
type Reply = ServerResponse | FastifyReply;

/** Asks the guards that are known only once the options' factory has run. */
class LateGuards implements CanActivate {
  constructor(@Inject(LATE_GUARDS) private readonly guards: CanActivate[]) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    for (const guard of this.guards) {
      const answer = await guard.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer) : answer)) return false;
    }
    return true;
  }
}

/** A new class each time, because Nest keeps a controller's path and guards on its class. */
export function createController({ path = 'queues', guards = [] }: PgQueueDashboardOptions): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards, LateGuards)
  class PgQueueDashboardController {
    constructor(@Inject(HANDLER) private readonly handler: DashboardHandler) {}

    @Get()
    read(@Res() reply: Reply): Promise<void> {
      const response = 'hijack' in reply ? takeOver(reply) : reply;
      return this.handler(response.req, response);
    }

    @Post()
    @HttpCode(200)
    write(@Res() reply: Reply): Promise<void> {
      return this.read(reply);
    }
  }
  return PgQueueDashboardController;
}

/** Keeps the headers that the app's hooks and guards have set, such as a renewed session cookie. */
function takeOver(reply: FastifyReply): ServerResponse {
  reply.hijack();
  // Fastify has read the body. The handler looks for it where Express's parsers put it.
  Object.assign(reply.raw.req, { body: reply.request.body });
  for (const [name, value] of Object.entries(reply.getHeaders())) {
    if (value !== undefined) reply.raw.setHeader(name, value);
  }
  return reply.raw;
}
