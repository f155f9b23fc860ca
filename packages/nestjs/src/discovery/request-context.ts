import { type ContextId, ContextIdFactory, type ModuleRef } from '@nestjs/core';
import { REQUEST_CONTEXT_ID } from '@nestjs/core/router/request/request-constants.js';
import { PgQueueError } from '@pg-queue/common';

/**
 * Makes a job or an event a request, as Nest's router does for an HTTP one: the app's
 * `ContextIdStrategy` places it, and `ContextIdFactory.getByRequest` finds its context again.
 */
export function enterRequest(request: object, moduleRef: ModuleRef, isDurable: boolean): ContextId {
  const contextId = contextIdOf(request);
  if (REQUEST_CONTEXT_ID in request) return contextId;
  Object.defineProperty(request, REQUEST_CONTEXT_ID, { value: contextId });
  const { payload } = contextId;
  // A tenant's `id` must not replace the job's.
  const additions = Object.entries(payload ?? {}).filter(([key]) => !(key in request));
  const provided = isDurable ? payload : Object.assign(request, Object.fromEntries(additions));
  moduleRef.registerRequestByContextId(provided, contextId);
  return contextId;
}

/** A strategy that knows only HTTP requests throws, which matters only to a durable provider. */
function contextIdOf(request: object): ContextId {
  try {
    return ContextIdFactory.getByRequest(request, []);
  } catch (cause) {
    const contextId = ContextIdFactory.create();
    contextId.getParent = ({ isTreeDurable }) => {
      if (!isTreeDurable) return contextId;
      throw new PgQueueError(
        'INVALID_STATE',
        "The handler needs a durable provider, but the app's ContextIdStrategy threw. Its attach " +
          'method gets the job or event as the request, and must find the tenant there.',
        { cause },
      );
    };
    return contextId;
  }
}
