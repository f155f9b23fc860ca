import { MethodMetadata } from '@pg-queue/common';
import {
  type ChannelPayload,
  type ChannelRef,
  checkChannel,
  checkSubscribeOptions,
  type EventOf,
  type SubscribeOptions,
} from '@pg-queue/notifier';
import { type ModuleOption, takeModule } from '../discovery/module-option.js';

export const NOTIFY_HANDLERS = new MethodMetadata<{
  module: string;
  channel: ChannelRef;
  options: SubscribeOptions;
}>('OnNotify');

/** For a channel with a payload type, it compiles only on a method that takes the channel's events. */
type EventDecorator<C> = C extends string
  ? MethodDecorator
  : unknown extends ChannelPayload<C>
    ? MethodDecorator
    : <Method extends (event: EventOf<C>) => unknown>(
        target: object,
        key: string | symbol,
        descriptor: TypedPropertyDescriptor<Method>,
      ) => void;

/**
 * Calls a method with each `ChannelEvent` of a channel: messages, and gaps when some may have been
 * missed. It is listening before `app.init()` resolves.
 */
export function OnNotify<C extends ChannelRef>(
  channel: C,
  options?: SubscribeOptions & ModuleOption,
): EventDecorator<C>;
export function OnNotify(
  channel: ChannelRef,
  options?: SubscribeOptions & ModuleOption,
): MethodDecorator {
  const { name } = checkChannel(channel, 'The channel of @OnNotify');
  const subject = `@OnNotify("${name}")`;
  const [module, rest] = takeModule(options, subject);
  const entry = { module, channel, options: checkSubscribeOptions(rest, subject) };
  return (target, key) => NOTIFY_HANDLERS.add(target, key, entry);
}
