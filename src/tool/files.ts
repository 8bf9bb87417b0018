/** The owner's files, as a tool sees them. */
export interface Files {}
