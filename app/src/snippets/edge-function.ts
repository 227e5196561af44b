// supabase/functions/ask/index.ts
import { createClient } from "npm:@supabase/supabase-js@2";
import { corsHeaders } from "npm:@supabase/supabase-js@2/cors";

const supabase = createClient(Deno.env.get("SUPABASE_URL")!, Deno.env.get("SUPABASE_ANON_KEY")!);

Deno.serve(async (request: Request): Promise<Response> => {
  if (request.method === "OPTIONS") return new Response(null, { headers: corsHeaders });
  const token = request.headers.get("Authorization")?.replace("Bearer ", "") ?? "";
  const { data: { user } } = await supabase.auth.getUser(token);
  if (!user || user.is_anonymous) return new Response("Please sign in.", { status: 401, headers: corsHeaders });

  const { prompt } = await request.json();
  const answer = await fetch("http://127.0.0.1:8080/v1/chat/completions", {
    method: "POST",
    headers: {
      "Authorization": `Bearer ${Deno.env.get("SPENDGATE_SERVICE_KEY")}`,
      "Spendgate-User": user.id,
      "Accept-Language": request.headers.get("Accept-Language") ?? "en",
    },
    body: JSON.stringify({ model: "MODEL", messages: [{ role: "user", content: prompt }] }),
  });
  // A refusal's error.message can be shown as it is.
  return Response.json(await answer.json(), { status: answer.status, headers: corsHeaders });
});
