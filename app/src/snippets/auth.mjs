// Stands in for an app's own sign-in when the snippets are tested.

/** @param {Request} request */
export async function currentUser(request) {
  const id = request.headers.get("cookie")?.match(/user=(\w+)/)?.[1];
  return id ? { id } : null;
}
