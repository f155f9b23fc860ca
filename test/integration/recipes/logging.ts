import { CLS_ID, ClsModule, ClsServiceManager } from 'nestjs-cls';
import { PgQueueModule } from 'nestjs-pg-queue';
import { LoggerModule } from 'nestjs-pino';
import type { DestinationStream } from 'pino';

const cls = ClsServiceManager.getClsService();

export const loggingModules = (destination: DestinationStream = process.stdout) => [
  ClsModule.forRoot({ global: true, middleware: { mount: true, generateId: true } }),
  LoggerModule.forRoot({
    pinoHttp: [{ mixin: () => ({ requestId: cls.getId(), jobId: cls.get('jobId') }) }, destination],
  }),
  PgQueueModule.forRoot({
    beforeEnqueue(job) {
      job.meta.requestId ??= cls.getId();
    },
    around: (job, next) =>
      cls.run(() => {
        cls.set(CLS_ID, job.meta.requestId);
        cls.set('jobId', job.id);
        return next();
      }),
  }),
];
