import { Injectable, UseInterceptors, ValidationPipe } from '@nestjs/common';
import type { CallHandler, DynamicModule, NestInterceptor, Type } from '@nestjs/common';
import { BatchSpanProcessor, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { IsInt, IsOptional, IsString } from 'class-validator';
import { type HandlerOptions, JobHandler, JobPayload } from 'nestjs-pg-queue';
import { PgQueueTelemetryModule } from 'nestjs-pg-queue/otel';
import { map, type Observable } from 'rxjs';
import { type Handler, QUEUE } from './side.js';

class PayloadDto {
  @IsInt()
  n!: number;

  @IsOptional()
  @IsString()
  text?: string;
}

@Injectable()
class PassingOn implements NestInterceptor {
  intercept(_context: unknown, next: CallHandler<unknown>): Observable<unknown> {
    return next.handle().pipe(map((result) => result));
  }
}

export function enhancedProvider(options: HandlerOptions, handler: Handler): Type {
  @Injectable()
  class BenchHandler {
    @JobHandler(QUEUE, options)
    @UseInterceptors(PassingOn)
    handle(@JobPayload(new ValidationPipe({ transform: true })) payload: PayloadDto): unknown {
      return handler(payload);
    }
  }
  return BenchHandler;
}

/** Records every span, and exports them to nowhere. */
export function startTracing(): DynamicModule {
  const processor = new BatchSpanProcessor({
    export: (_spans, done) => done({ code: 0 }),
    shutdown: () => Promise.resolve(),
  });
  new NodeTracerProvider({ spanProcessors: [processor] }).register();
  return PgQueueTelemetryModule.forRoot({ metrics: false });
}
