// Preloaded into a process to put its clock TEST_SKEW milliseconds ahead.
const skew = Number(process.env.TEST_SKEW);
const TrueDate = Date;
const now = () => TrueDate.now() + skew;

globalThis.Date = new Proxy(TrueDate, {
  construct: (target, args, heir) =>
    Reflect.construct(target, args.length > 0 ? args : [now()], heir),
  get: (target, name) => (name === 'now' ? now : Reflect.get(target, name)),
});
