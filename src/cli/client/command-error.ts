/** A command could not do what it was asked. The message is one line that says what to do. */
export class CommandError extends Error {
  override readonly name = 'CommandError';

  /** `passing` marks a failure that may be over in a moment, such as a front end's restart. */
  constructor(
    message: string,
    readonly passing = false,
  ) {
    super(message);
  }
}
